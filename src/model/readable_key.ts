/** A key with the percent-encoding of its run parts undone. A given key need not be encoded at all. */
export function readableKey(key: string): string {
  try {
    return decodeURIComponent(key);
  } catch {
    return key;
  }
}
