import { LIMITS } from "../base/limits.ts";

export interface Preferences {
  waitMs?: number;
  respondAsync?: boolean;
}

/** What `Prefer` means to a route that can wait, for the OpenAPI document. */
export const PREFER_WAIT = `\`wait=N\` waits up to N seconds, at most ${LIMITS.waitSeconds}.`;

/**
 * Reads `Prefer` (RFC 7240 §2). A preference that is unknown or cannot be read is ignored, and of
 * repeated ones the first counts.
 */
export function readPrefer(header: string | null): Preferences {
  const preferences: Preferences = {};
  // `;` should begin a parameter, but people also write it between preferences.
  for (const [part] of header?.matchAll(/(?:"(?:[^"\\]|\\.)*"|[^,;])+/g) ?? []) {
    const [name, ...value] = part.split("=").map((text) => text.trim().toLowerCase());
    if (name === "respond-async") preferences.respondAsync = true;
    if (name !== "wait" || preferences.waitMs !== undefined) continue;
    const seconds = /^("?)(\d+(?:\.\d+)?)\1$/.exec(value.join("="))?.[2];
    if (!seconds) continue;
    preferences.waitMs = Math.round(Math.min(Number(seconds), LIMITS.waitSeconds) * 1000);
  }
  return preferences;
}
