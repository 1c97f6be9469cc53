import { refuse } from "../base/errors.ts";
import type { Call } from "../model/call.ts";
import { isSameId } from "../model/filter.ts";
import { makesJob } from "../sume/paths.ts";
import { type Caller, may, permit } from "../model/permissions.ts";

/** The call as this caller may make it: for its own tenant, if it has one. Else throws a 403. */
export function actAs<C extends Call>(caller: Caller, call: C): C {
  if (may(caller, "manage")) return call;
  permit(caller, call.force ? "manage" : "submit");
  // A POST goes to Sume with the owner's key, so any other could read or change what is not the caller's.
  const { path } = call.request;
  if (path !== undefined && !makesJob(path)) {
    throw refuse(
      "forbidden",
      "A token may submit only to Sume's routes that are known to make a job, such as those that " +
        "end in /generate or /runs. Any other needs ONCE_TOKEN itself.",
    );
  }

  if (caller.tenant === undefined) return call;
  const { tenant } = forTenant(caller, call.tenant ?? caller.tenant);
  return { ...call, tenant, onlyTenant: true };
}

/** The caller, kept to one tenant. Throws a 403 if its token is another tenant's. */
export function forTenant(caller: Caller, tenant: string): Caller {
  if (isSameId(caller.tenant ?? tenant, tenant)) return { role: caller.role, tenant };
  throw refuse("forbidden", "This token acts as one tenant, and the call names another.");
}
