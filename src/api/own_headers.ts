// The headers that a call addresses to the sidecar itself.
import { invalid } from "../base/errors.ts";
import { parseUsd } from "../base/money.ts";
import type { Given } from "../model/identity.ts";
import { singleValue } from "./single_value.ts";

const TENANT = "Once-Tenant";
const MAX_SPEND = "Once-Max-Spend-Usd";
const KNOWN = [TENANT.toLowerCase(), MAX_SPEND.toLowerCase()];

/** What each means, for the OpenAPI document. */
export const OWN_HEADERS = {
  [TENANT]: "Whose it is, percent-encoded.",
  [MAX_SPEND]: "Send only if the price is at most this.",
};

/** Refuses a header that is meant for the sidecar and that it would not obey, such as a misspelt cap. */
export function checkOwnHeaders(headers: Headers): void {
  for (const name of headers.keys()) {
    if (!name.startsWith("once-") || KNOWN.includes(name)) continue;
    throw invalid(name, `is not known here. The sidecar's headers are ${TENANT} and ${MAX_SPEND}.`);
  }
}

export function tenantIn(headers: Pick<Headers, "get">): Given | undefined {
  const header = valueOf(headers, TENANT);
  if (header === null) return undefined;
  const problem = "must be percent-encoded UTF-8, such as caf%C3%A9. Write a percent sign as %25.";
  // A header's other bytes have no agreed encoding, so one tenant could come to have two names. A
  // comma and a space may stand between two tenants.
  if (/[^\x20-\x7e]|, /.test(header)) throw invalid(TENANT, problem);
  try {
    return { field: TENANT, value: decodeURIComponent(header) };
  } catch {
    throw invalid(TENANT, problem);
  }
}

/** In millionths of a dollar. */
export function maxSpendIn(headers: Pick<Headers, "get">): number | undefined {
  const header = valueOf(headers, MAX_SPEND);
  return header === null ? undefined : parseUsd(MAX_SPEND, header);
}

export function valueOf(headers: Pick<Headers, "get">, name: string): string | null {
  const header = headers.get(name);
  return header === null ? null : singleValue(name, header);
}
