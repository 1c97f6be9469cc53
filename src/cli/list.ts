import { LIST_HEADING, listRow } from "./describe.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { note, print, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

interface Flags extends RemoteFlags {
  state?: string;
  prefix?: string;
  jobId?: string;
  limit: number;
  all?: boolean;
}

export async function list(flags: Flags): Promise<ExitCode> {
  const { state, prefix, jobId, limit, all, json } = flags;
  let shown = 0;
  for await (const submit of new Remote(flags).list({ state, prefix, job_id: jobId })) {
    if (shown === limit && !all) {
      note(`There are more than ${limit}. Raise --limit, or add --all.`);
      break;
    }
    if (shown++ === 0 && !json) print(LIST_HEADING);
    report(json, submit, listRow(submit));
  }
  if (shown === 0) note("No submit matches.");
  return EXIT.done;
}
