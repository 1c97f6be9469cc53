import * as fc from "fast-check";
import { type Answer, assert } from "../support/mod.ts";

/** `FUZZ_SEED=7 FUZZ_SCALE=20 deno task test --filter fuzz` looks elsewhere, and for longer. */
export function runs(count: number): { seed: number; numRuns: number } {
  return {
    seed: Number(Deno.env.get("FUZZ_SEED") ?? 1),
    numRuns: count * Number(Deno.env.get("FUZZ_SCALE") ?? 1),
  };
}

export const anyText = fc.oneof(
  fc.string(),
  fc.string({ unit: "binary" }),
  fc.constantFrom("", " ", ".", "..", "%", "\0", "\ud800", "a\r\nb: c", "__proto__", "constructor"),
  fc.constantFrom("注文-٧٧", "k:attempt-2", "k:attempt-2:attempt-3", "x".repeat(3000)),
);

/** Anything that HTTP lets a header hold. */
export const headerValue = fc.string({
  unit: fc.oneof(fc.integer({ min: 0x20, max: 0x7e }), fc.integer({ min: 0x80, max: 0xff }))
    .map((code) => String.fromCharCode(code)),
});

export const retryAfter = fc.oneof(
  headerValue,
  fc.double().map(String),
  fc.date({ noInvalidDate: true }).map((date) => date.toUTCString()),
  fc.constantFrom(
    "0",
    "0.01",
    "-5",
    "1e9",
    "9".repeat(400),
    "1, 2",
    "Mon, 99 Foo 2027 99:99:99 GMT",
  ),
);

/** JSON as text, with what `JSON.stringify` cannot write. */
export const anyJson = fc.oneof(
  fc.json({ maxDepth: 2 }),
  anyText.map((text) => JSON.stringify(text)),
  fc.constantFrom(
    "null",
    "true",
    "0",
    "-0",
    "-1",
    "1.0",
    "1.5",
    "1e400",
    "-1e400",
    "1E+2",
    "[]",
    "{}",
  ),
  fc.constantFrom("18014398509481985", "1e99999999999999999", '{"a":1,"a":2}', '{"toString":1}'),
  fc.constantFrom(63, 64, 65, 20_000).map((depth) => "[".repeat(depth) + "]".repeat(depth)),
);

/** One of these values as JSON, most of the time. */
export function usually(...values: unknown[]): fc.Arbitrary<string> {
  return mostly(fc.constantFrom(...values.map((value) => JSON.stringify(value))));
}

export function mostly(usual: fc.Arbitrary<string>, odd = anyJson): fc.Arbitrary<string> {
  return fc.oneof({ arbitrary: usual, weight: 5 }, odd);
}

/** A JSON object whose members are given as text, and are now and then left out. */
export function objectText(members: Record<string, fc.Arbitrary<string>>): fc.Arbitrary<string> {
  const entries = Object.entries(members).map(([name, value]) =>
    fc.option(value.map((text) => `${JSON.stringify(name)}:${text}`), { freq: 10 })
  );
  return fc.tuple(...entries).map((parts) => `{${parts.filter(Boolean).join()}}`);
}

/** The text as UTF-8, at times cut short or with one byte changed. */
export function damaged(text: fc.Arbitrary<string>): fc.Arbitrary<Uint8Array<ArrayBuffer>> {
  return fc.tuple(text, fc.nat(11), fc.nat(), fc.nat(255)).map(([text, how, place, byte]) => {
    const bytes = new TextEncoder().encode(text);
    if (how === 6) bytes[place % bytes.length] = byte;
    return how === 7 ? bytes.slice(0, place % bytes.length) : bytes;
  });
}

/** A success, or an error in Sume's envelope that is not the sidecar's own failure. */
export function assertOrderly({ status, json, text, headers }: Answer): void {
  const shown = `${status} ${text.slice(0, 500)}`;
  if (status < 300) return;
  assert(status >= 400 && typeof json?.error?.code === "string" && json.error.message, shown);
  if (json.error.source === "once") assert.notEqual(status, 500, shown);
  if (json.error.source && json.error.retryable) {
    assert.match(headers.get("retry-after") ?? "", /^\d+$/, shown);
  }
}
