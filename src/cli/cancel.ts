import type { CancelAnswer } from "../api/answers.ts";
import { confirm } from "./confirm.ts";
import { describeState, describeSubmit } from "./describe.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { report } from "./output.ts";
import { Remote, type RemoteFlags, submitPath } from "./remote.ts";

const WORDS: Record<CancelAnswer["outcome"], string> = {
  withdrawn: "Its latest attempt is not sent, and has no job.",
  canceled: "Its job is canceled.",
  too_late: "It is too late: Sume has not canceled its job.",
  in_doubt: "It is not sent again, but Sume may have its job.",
};

export async function cancel(
  key: string,
  flags: RemoteFlags & { yes?: boolean },
): Promise<ExitCode> {
  const remote = new Remote(flags);
  const submit = await remote.find(key);
  if (submit.job) await confirm(flags.yes, describeState(submit), "A canceled job has no result.");
  const answer = await remote.call<CancelAnswer>(`${submitPath(key)}/cancel`, { method: "POST" });
  report(flags.json, answer, WORDS[answer.outcome], ...describeSubmit(answer.submit));
  return ["withdrawn", "canceled"].includes(answer.outcome) ? EXIT.done : EXIT.failed;
}
