import type { DetailView } from "../api/answers.ts";
import { confirm } from "./confirm.ts";
import { describeSubmit } from "./describe.ts";
import { badInput, EXIT, type ExitCode } from "./exit.ts";
import { report } from "./output.ts";
import { Remote, type RemoteFlags, submitPath, WAIT } from "./remote.ts";

interface Flags extends RemoteFlags {
  jobId?: string;
  resend?: true;
  abandon?: true;
  yes?: boolean;
}

export async function resolve(key: string, flags: Flags): Promise<ExitCode> {
  const { jobId, resend, abandon } = flags;
  if ([jobId, resend, abandon].filter(Boolean).length !== 1) {
    throw badInput("Give exactly one of --job-id, --resend and --abandon.");
  }
  const remote = new Remote(flags);
  // An unknown key is refused before a person is asked about it.
  const { state } = await remote.find(key);
  if (!jobId) {
    await confirm(
      flags.yes,
      `${key} is ${state}.`,
      resend
        ? "If Sume has its job and has forgotten the key, a resend is a second charge."
        : "If Sume has its job after all, a resubmit after abandoning it can be a second charge.",
    );
  }
  await remote.call(`${submitPath(key)}/resolve`, {
    body: JSON.stringify({ job_id: jobId, resend, abandon }),
  });
  const submit: DetailView = await remote.find(key, WAIT);
  report(flags.json, submit, ...describeSubmit(submit));
  return submit.state === "parked" ? EXIT.failed : EXIT.done;
}
