const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true });

export type Bytes = Uint8Array<ArrayBuffer>;

export function toBytes(text: string | Bytes): Bytes {
  return typeof text === "string" ? encoder.encode(text) : text;
}

/** The text without its BOM, or null if the bytes are not UTF-8. */
export function toText(bytes: Uint8Array): string | null {
  try {
    return decoder.decode(bytes);
  } catch {
    return null;
  }
}

export function concat(parts: Uint8Array[]): Bytes {
  if (parts.length === 1) return parts[0] as Bytes;
  const whole = new Uint8Array(parts.reduce((size, part) => size + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export function unicodeEscape(character: string): string {
  return `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
}

/** What a terminal would obey, or would use to reorder a line. */
const CONTROLS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Writes controls as `\uXXXX`, which leaves one-line JSON with the same value. */
export function printable(text: string): string {
  return text.replace(CONTROLS, unicodeEscape);
}

export function isoTime(ms: number): string {
  return new Date(ms).toISOString();
}
