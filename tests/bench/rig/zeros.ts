const MEBIBYTE = new Uint8Array(2 ** 20);

/** A body of any length that is never whole in memory. */
export function zeros(mebibytes: number): ReadableStream<Uint8Array> {
  return ReadableStream.from(Array.from({ length: mebibytes }, () => MEBIBYTE).values());
}

export async function countBytes(body: ReadableStream<Uint8Array>): Promise<number> {
  let bytes = 0;
  for await (const chunk of body) bytes += chunk.length;
  return bytes;
}
