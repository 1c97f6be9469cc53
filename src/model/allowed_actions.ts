// What a person can do to a submit as it stands. The service checks again when it is done.
import { isTerminal } from "../sume/answer.ts";
import { admitNewAttempt } from "./admit.ts";
import { problemOf } from "./problem.ts";
import { isOpen, jobOf, type Submit } from "./submit.ts";

const isParked = ({ state }: Submit): boolean => state === "parked";

const RULES = {
  withdraw: (submit) => isOpen(submit) && !submit.stopped,
  cancel: (submit) => submit.state === "accepted" && !!submit.job && !isTerminal(submit.job.status),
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

/** Whether the next attempt would be admitted with no force, going by the job's last known status. */
function mayStartAttempt(submit: Submit): boolean {
  const claim = { fingerprint: submit.request.fingerprint };
  const lastSeen = jobOf(submit) ?? undefined;
  return admitNewAttempt(submit, submit.attempt + 1, claim, lastSeen).kind !== "not_allowed";
}
