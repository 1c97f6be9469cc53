import { BulkCommand, type BulkFlags, describeCost, NO_MATCH } from "./bulk.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { filtersOf } from "./filters.ts";
import { count, note, report } from "./output.ts";

export async function withdraw(keys: string[], flags: BulkFlags): Promise<ExitCode> {
  const command = new BulkCommand("withdraw", keys, flags);
  // Every moment can cost money, so nothing is counted first unless there is a question to ask.
  if (flags.dryRun || (keys.length === 0 && !flags.yes)) {
    const preview = await command.preview();
    if (preview.matched === 0) return nothingMatches();
    const goesOn = flags.dryRun ? [] : ["Sending goes on until you answer."];
    if (!await command.agree(preview, describeCost(preview), ...goesOn)) {
      return EXIT.done;
    }
  }
  const answer = await command.run("Withdrawing");
  report(flags.json, answer);
  if (answer.matched === 0) {
    if (Object.keys(filtersOf(flags)).join() === "batch") {
      note("Later rows of such a batch will be refused.");
    }
    return nothingMatches();
  }
  const { too_late = 0, in_doubt = 0 } = answer.counts;
  if (too_late > 0) {
    note(
      `Sume had taken ${count(too_late, "submit")} already. To ask it to stop a job: cancel KEY`,
    );
  }
  if (in_doubt > 0) note(`Sume may have ${count(in_doubt, "submit")}. None is sent again.`);
  note(describeCost(answer));
  // Whoever names a key wants to know that no job is coming for it.
  return keys.length > 0 && too_late + in_doubt > 0 ? EXIT.failed : EXIT.done;
}

/** A mistyped name must not pass for a batch that was stopped. */
function nothingMatches(): ExitCode {
  note(NO_MATCH);
  return EXIT.failed;
}
