import { idToken } from "../base/ids.ts";

/** What spend is added up for: the whole workspace, or one tenant. Part of the stored format. */
export type Account = typeof WORKSPACE | `tenant:${string}`;

export const WORKSPACE = "workspace";
export const TENANT_PREFIX = "tenant:";

/** Submits that have no tenant share one account. */
export function accountOf(tenant: string | null | undefined): Account {
  return `${TENANT_PREFIX}${idToken(tenant)}`;
}
