/** Whether a host name, with or without its port, can only mean this machine. */
export function isLoopback(host: string): boolean {
  return host === "::1" || /^(127(\.\d{1,3}){3}|localhost|\[::1\])(:\d+)?$/i.test(host);
}
