import type { Pauses } from "../api/answers.ts";
import { confirm } from "./confirm.ts";
import { describePause } from "./describe.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { note, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

/** The pauses that guard against a charge that nobody wants. A person is asked before they end. */
const RISKS: Partial<Record<string, string>> = {
  restored:
    "Every queued submit will be sent and paid for, even one that was withdrawn after the backup. " +
    "Every listed token will work, even one that was revoked after the backup.",
  catch_up: "Without the catch-up, a submit that was sent after the backup can be paid for twice.",
};

export async function pause(flags: RemoteFlags): Promise<ExitCode> {
  const answer = await new Remote(flags).call<Pauses>("/pauses/manual", { method: "PUT" });
  report(flags.json, answer, ...answer.pauses.map(describePause));
  note("No paid send starts until you run: resume");
  return EXIT.done;
}

export async function resume(
  scope: string,
  flags: RemoteFlags & { yes?: boolean },
): Promise<ExitCode> {
  const remote = new Remote(flags);
  const pause = (await remote.pauses()).find((pause) => pause.scope === scope);
  if (!pause) note(`There is no ${scope} pause.`);
  const risk = RISKS[scope];
  if (pause && risk) await confirm(flags.yes, pause.error.message, risk);
  const answer = await remote.call<Pauses>(`/pauses/${scope}`, { method: "DELETE" });
  const left = answer.pauses.map(describePause);
  report(flags.json, answer, ...left.length > 0 ? left : ["Nothing is paused."]);
  return EXIT.done;
}
