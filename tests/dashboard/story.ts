// Ways to bring a submit into each state that the dashboard shows.
import type { Rig } from "../support/mod.ts";

export const HAND_OVER = { headers: { prefer: "respond-async" } };

/** A doubtful send and then a refusal, with no list of jobs to settle it. */
export async function park(
  { sume, sidecar }: Rig,
  key: string,
  when: "before" | "after",
  times: 1 | "always" = 1,
) {
  sume.addFaults(
    { kind: "reset", when, key },
    { kind: "error", code: "invalid_request", key },
    { kind: "error", code: "insufficient_scope", method: "GET", path: "/v1/jobs", times },
  );
  await sidecar.submit({ key, body: { prompt: key } }, HAND_OVER);
  await sidecar.untilState(key, "parked");
}

/** Leaves the account pause standing. */
export async function rejectForFunds({ sume, sidecar }: Rig, key: string) {
  sume.configure({ balanceUsd: 0 });
  await sidecar.submit({ key, body: { prompt: key } });
}

export function query(path: string, fields: Record<string, string>) {
  return `/dashboard/${path}?${new URLSearchParams(fields)}`;
}

export function words(html: string) {
  return html.replace(/<[^>]*>/g, " ").replace(/\s+/g, " ");
}

/** What a confirmation's form carries back. */
export function hiddenFields(html: string): Record<string, string> {
  const found = html.matchAll(/type="hidden" name="(\w+)" value="(.*?)"/g);
  return Object.fromEntries([...found].map((match) => match.slice(1)));
}
