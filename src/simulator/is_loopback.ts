/** Whether `url` is an HTTP address on this machine. */
export function isLoopback(url: string): boolean {
  const parsed = URL.parse(url);
  return parsed !== null && /^https?:$/.test(parsed.protocol) &&
    /^(localhost|127(\.\d+){3}|\[::1\])$/.test(parsed.hostname);
}
