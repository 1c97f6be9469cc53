import type { Failure } from "../base/errors.ts";

export const MAKE_ROOM = "Raise the budget, or ask for something cheaper.";
export const WAIT_FOR_ROOM = "Repeat the same call when the budget has reset or been raised.";

/** The failure as it is shown for a tenant's submit. The workspace's figures tell of other tenants. */
export function shownFor(tenant: string | undefined, refusal: Failure): Failure {
  const { code, details, retryable } = refusal.error;
  if (tenant === undefined || code !== "budget_exceeded" || details?.budget !== "workspace") {
    return refusal;
  }
  const { budget, period, requested_usd, resets_at } = details;
  const message = retryable
    ? `The workspace's budget has no room for this. Nothing was sent. ${WAIT_FOR_ROOM}`
    : `This can never fit in the workspace's budget. Nothing was sent. ${MAKE_ROOM}`;
  const shown = { budget, tenant: null, period, requested_usd, resets_at };
  return { ...refusal, error: { ...refusal.error, message, details: shown } };
}
