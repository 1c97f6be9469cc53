const HOST = /^([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?$/i;
const USUAL_PORTS: Record<string, string> = { http: "80", https: "443" };

/**
 * The sidecar's origin as the caller named it, which a proxy in front may report in `Forwarded`
 * (RFC 7239) or `X-Forwarded-*`. A caller can forge these, but they shape only its own answer.
 */
export function originOf({ url, headers }: Request): string {
  // Each proxy appends to a header, so the first entry is the caller's side.
  const first = (name: string): string | undefined => headers.get(name)?.split(",")[0].trim();
  const forwarded = first("forwarded");
  const reported = (name: string): string | undefined =>
    (forwarded && new RegExp(`(?:^|;) *${name}="?([^";]+)`, "i").exec(forwarded)?.[1]) ||
    first(`x-forwarded-${name}`);

  const [proto, host] = [reported("proto")?.toLowerCase(), reported("host")];
  const hostStart = url.indexOf("//") + 2;
  const direct = url.slice(0, url.indexOf("/", hostStart));
  if (proto === undefined && host === undefined) return direct;

  const scheme = proto === "https" || proto === "http" ? proto : url.slice(0, url.indexOf(":"));
  const authority = host !== undefined && HOST.test(host) ? host : direct.slice(hostStart);
  const port = first("x-forwarded-port") ?? "";
  const addsPort = /^\d{1,5}$/.test(port) && port !== USUAL_PORTS[scheme] &&
    !/:\d+$/.test(authority);
  return `${scheme}://${authority}${addsPort ? `:${port}` : ""}`;
}
