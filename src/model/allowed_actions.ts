// What a person can do to a submit as it stands. The service checks again when it is done.
import { isTerminal } from "../sume/answer.ts";
import { admitNewAttempt } from "./admit.ts";
import { jobOf } from "./charges.ts";
import { problemOf } from "./problem.ts";
import { isOpen, latest, type Submit } from "./submit.ts";

const isParked = (submit: Submit): boolean => latest(submit).state === "parked";

const RULES = {
  withdraw: (submit) => isOpen(latest(submit)) && !latest(submit).stopped,
  cancel: (submit) => !isTerminal(jobOf(submit)?.status ?? "completed"),
  adopt: isParked,
  resend: isParked,
  abandon: isParked,
  attempt: mayStartAttempt,
  dismiss: (submit) => problemOf(submit) !== undefined,
} as const satisfies Record<string, (submit: Submit) => boolean>;

export type SubmitAction = keyof typeof RULES;

export function allows(submit: Submit, action: SubmitAction): boolean {
  return RULES[action](submit);
}

export function allowedActions(submit: Submit): SubmitAction[] {
  return (Object.keys(RULES) as SubmitAction[]).filter((action) => allows(submit, action));
}

/** Whether the next attempt would be admitted with no force, going by the jobs' last known status. */
function mayStartAttempt(submit: Submit): boolean {
  const { kind } = admitNewAttempt(submit, latest(submit).number + 1, { hasAsked: true });
  return kind === "open" && submit.replacedBy === undefined;
}
