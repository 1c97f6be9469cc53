// The rules for which logical request a call is, and whose it is.
import { invalid, refuse } from "../base/errors.ts";
import type { Call } from "./call.ts";
import { isSameId } from "./filter.ts";
import {
  checkId,
  givenKey,
  type Identity,
  lookAlikeKey,
  type Message,
  type Run,
  runKey,
} from "./keys.ts";

/** A value, and the name of the field or header in which the caller gave it. */
export interface Given {
  field: string;
  value: string;
}

/** All that a call may say of which request it is. */
export interface Names {
  run?: Run;
  message?: Message;
  key?: string;
  /** The key in a header or in Sume's own body. It is read only if none of the above is given. */
  fallbackKey(): Given | null;
  attempt?: number;
  tenant?: Given;
  batch?: string;
  /** Whether the call can do without a key, because it is matched by content. */
  byContent?: boolean;
}

export type CallIdentity = Pick<Call, "key" | "attempt" | "ids" | "tenant" | "batch" | "byContent">;

/** `howToGiveOne` ends the refusal of a call that names no request. */
export function identify(names: Names, howToGiveOne: string): CallIdentity {
  const { run, message, batch, byContent } = names;
  const identity = identityIn(names);
  if (!identity && !byContent) {
    throw refuse("identity_required", `${howToGiveOne} Nothing was sent.`);
  }
  const attempt = names.attempt ?? identity?.attempt;
  if (identity?.attempt !== undefined && attempt !== identity.attempt) {
    throw invalid("attempt", `contradicts the key, which asks for attempt ${identity.attempt}.`);
  }
  if (batch !== undefined) checkId("batch", batch);
  const ids = run ? { run } : message && { message };
  return { key: identity?.key ?? null, attempt, ids, tenant: tenantIn(names), batch, byContent };
}

function identityIn(names: Names): Identity | null {
  const { run, message, key } = names;
  const ways = (["run", "message", "key"] as const).filter((way) => names[way] !== undefined);
  if (ways.length > 1) {
    throw invalid(ways[1], `cannot be given together with ${ways[0]}. Keep one.`);
  }
  if (run) return { key: runKey(run) };
  // A hash cannot be searched for other spellings, so Sume gets that of the usual one.
  if (message) return { key: lookAlikeKey({ message }) };
  const given = key === undefined ? names.fallbackKey() : { field: "key", value: key };
  return given && givenKey(given.field, given.value);
}

function tenantIn({ tenant, run }: Names): string | undefined {
  if (!tenant) return run?.tenant;
  checkId(tenant.field, tenant.value);
  if (run && !isSameId(run.tenant, tenant.value)) {
    throw invalid(tenant.field, "differs from run.tenant. Give the same, or leave it out.");
  }
  return run?.tenant ?? tenant.value;
}
