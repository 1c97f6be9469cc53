import { BulkCommand, type BulkFlags, describeCost, NO_MATCH } from "./bulk.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { count, note, report } from "./output.ts";

export async function erase(keys: string[], flags: BulkFlags): Promise<ExitCode> {
  const command = new BulkCommand("erase", keys, flags);
  const preview = await command.preview();
  if (preview.matched === 0) {
    report(flags.json, preview);
    note(NO_MATCH);
    return EXIT.done;
  }
  const agreed = await command.agree(
    preview,
    describeCost(preview),
    "Their bodies, receipts, results and given ids are dropped for good. Their charges are kept.",
  );
  if (!agreed) return EXIT.done;
  const answer = await command.run("Erasing");
  report(flags.json, answer);
  const { unsettled = 0 } = answer.counts;
  note("The store's file keeps dropped bytes until you stop the sidecar and run: compact");
  if (unsettled === 0) return EXIT.done;
  note(
    `Not erased: ${count(unsettled, "submit")} in doubt or parked. ` +
      "Wait for them or resolve them, then run this again.",
  );
  return EXIT.failed;
}
