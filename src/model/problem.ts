// Which ends need a person's attention, and the cause under which each is counted and listed.
import { normaliseId } from "../base/ids.ts";
import { jobOf } from "./charges.ts";
import { failureOf, outcomeOf } from "./outcome.ts";
import { latest, type Submit } from "./submit.ts";

/** A job that failed or a request that was refused, and the error's code if there was one. */
export interface Cause {
  outcome: "failed" | "rejected";
  code: string;
}

/** Short enough to stand unhashed in a store key, from which the cause is read back. */
const CODE_CHARS = 60;

/** Such as `failed:content_policy`, until someone retries or dismisses it. Part of the stored format. */
export function problemOf(submit: Submit): string | undefined {
  const outcome = outcomeOf(submit);
  if (latest(submit).dismissed || (outcome !== "failed" && outcome !== "rejected")) {
    return undefined;
  }
  const code = failureOf(submit)?.error.code ?? jobOf(submit)?.errorCode ?? "";
  return normaliseId(`${outcome}:${code.slice(0, CODE_CHARS).toWellFormed()}`);
}

export function causeOf(problem: string): Cause {
  const outcome = problem.startsWith("failed:") ? "failed" : "rejected";
  return { outcome, code: problem.slice(problem.indexOf(":") + 1) };
}
