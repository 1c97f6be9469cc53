import type { BatchPage, BatchView } from "../api/rest/bulk_answers.ts";
import { describeBatch } from "./describe.ts";
import { badInput, EXIT, type ExitCode } from "./exit.ts";
import { type ListFlags, printList } from "./list.ts";
import { OutFile } from "./out_file.ts";
import { note, report } from "./output.ts";
import { batchPath, Remote } from "./remote.ts";
import { waitForBatch } from "./wait_for_batch.ts";

interface Flags extends ListFlags {
  wait?: boolean;
  out?: string;
}

export async function batch(name: string | undefined, flags: Flags): Promise<ExitCode> {
  const remote = new Remote(flags);
  if (name === undefined) return await listBatches(remote, flags);
  const out = flags.out === undefined ? null : new OutFile(flags.out);
  const view = flags.wait
    ? await waitForBatch(remote, name)
    : await remote.call<BatchView>(batchPath(name));
  report(flags.json, view, describeBatch(view));
  if (out) {
    const path = `${batchPath(name)}/results?format=${out.format}`;
    await out.write(remote.download(path));
    note(`Wrote ${out.path}.`);
  }
  return flags.wait && view.counts.completed < view.total ? EXIT.failed : EXIT.done;
}

function listBatches(remote: Remote, flags: Flags): Promise<ExitCode> {
  if (flags.wait || flags.out) throw badInput("--wait and --out need a batch's name.");
  return printList(remote.pages("/batches", (page: BatchPage) => page.batches), flags, {
    heading: ["TOTAL", "WAITING", "RUNNING", "COMPLETED", "OTHER", "CHARGED USD", "NAME"],
    widths: [7, 7, 7, 9, 7, 11],
    cells: ({ total, counts: { waiting, running, completed }, charged_usd, name }) => [
      total,
      waiting,
      running,
      completed,
      total - waiting - running - completed,
      charged_usd,
      name,
    ],
    none: "There is no batch.",
  });
}
