/** Sume runs two stacks, each with its own keys and its own wallet. */
const HOSTS = ["https://api.sume.com", "https://api.open.sume.com"];

/** What to add to a 401 from `upstream`, since a key for one stack is refused by the other. */
export function otherHostHint(upstream: string): string {
  const others = HOSTS.filter((host) => host !== upstream).join(" or ");
  return `The sidecar sent SUME_API_KEY to ${upstream}. If the key is for ${others}, set ` +
    "ONCE_UPSTREAM_URL to that, with a store of its own.";
}
