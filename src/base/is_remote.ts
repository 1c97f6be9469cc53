/** Whether a store's location is a server's URL, and not a file's path. */
export function isRemote(location: string): boolean {
  return /^https?:\/\//.test(location);
}
