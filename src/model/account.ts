import { idToken } from "../base/ids.ts";

/** What spend is added up for: the whole workspace, or one tenant. Part of the stored format. */
export type Account = typeof WORKSPACE | `tenant:${string}`;

export const WORKSPACE = "workspace";
export const TENANT_PREFIX = "tenant:";

/** Submits that have no tenant share one account. */
export function accountOf(tenant: string | null | undefined): Account {
  return `${TENANT_PREFIX}${idToken(tenant)}`;
}

/** The same for a tenant's token, or for a tenant. A token differs from its id only if it is a hash. */
export function accountOfToken(token: string | undefined): Account {
  return token && /^#[0-9a-f]{64}$/.test(token) ? `${TENANT_PREFIX}${token}` : accountOf(token);
}
