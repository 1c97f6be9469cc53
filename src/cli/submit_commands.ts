// The commands that show, send and stop submits: their flags, and nothing that is slow to load.
import { Argument, type Command, InvalidArgumentError, Option } from "commander";
import { messageOf } from "../base/errors.ts";
import { givenKey } from "../model/keys.ts";
import { SCOPES } from "../model/sume_terms.ts";
import { parseName, withFilters } from "./filters.ts";
import { type Helpers, integer, YES } from "./flags.ts";

const DRY_RUN = [
  "--dry-run",
  "say what would be done and what it would cost, and do nothing",
] as const;
const WAIT = ["--wait", "wait until every job has ended"] as const;
const OUT = ["--out <file>", "write the results to this .csv or .jsonl file", parseName] as const;

export function addSubmitCommands(program: Command, { remote, run }: Helpers): void {
  withLimit(withFilters(remote("list", "list submits")))
    .action((flags) => run(flags, import("./list.ts").then((m) => m.list(flags))));

  remote("show", "show a submit, with its job, its charges and its history")
    .argument("<key>", "the submit's key", parseKey)
    .action((key, flags) => run(flags, import("./show.ts").then((m) => m.show(key, flags))));

  remote("submit", "check a sheet or a JSON Lines file, then hand it over")
    .argument("<file>", "a CSV file, a file of bodies for POST /submits, or - for standard input")
    .option("--template <file>", "for a sheet: one body for POST /submits, with {{Column}} in it")
    .option("--encoding <name>", "the sheet's encoding, such as windows-1250 (default: detected)")
    .option(
      "--batch <name>",
      "the batch's name (default: from the file's name and content)",
      parseName,
    )
    .option(...WAIT)
    .option(...OUT)
    .addOption(new Option(...DRY_RUN).conflicts(["wait", "out"]))
    .addOption(
      new Option("--check", "check the file, without a sidecar, and send nothing").conflicts([
        "wait",
        "out",
        "dryRun",
      ]),
    )
    .option("--resubmit-rejected", "send rows again whose submit was rejected")
    .option("--resubmit-withdrawn", "send rows again whose submit or batch was withdrawn")
    .option(...YES)
    .action((file, flags) => run(flags, import("./submit.ts").then((m) => m.submit(file, flags))));

  withLimit(remote("batch", "list the batches, or show one"))
    .argument("[name]", "the batch's name", parseName)
    .option(...WAIT)
    .option(...OUT)
    .action((name, flags) => run(flags, import("./batch.ts").then((m) => m.batch(name, flags))));

  const bulk = (name: string, description: string): Command =>
    withFilters(remote(name, description))
      .argument("[keys...]", "the submits' keys, in place of filters", parseKeys, [])
      .option(...DRY_RUN)
      .option(...YES);

  bulk("withdraw", "stop submits from being sent")
    .action((keys, flags) =>
      run(flags, import("./withdraw.ts").then((m) => m.withdraw(keys, flags)))
    );

  bulk("retry", "pay for a new attempt of submits that failed")
    .requiredOption("--attempt <n>", "the new attempt's number: 2 for the first retry", integer(2))
    .option("--body <file>", "with one key: the new attempt's JSON body, if it differs")
    .option("--force", "with one key: even though the last attempt's job has not failed")
    .option("--reopen", "with filters: also what someone abandoned, withdrew or canceled")
    .action((keys, flags) => run(flags, import("./retry.ts").then((m) => m.retry(keys, flags))));

  bulk("erase", "drop the bodies, receipts, results and ids of submits")
    .action((keys, flags) => run(flags, import("./erase.ts").then((m) => m.erase(keys, flags))));

  remote("cancel", "withdraw a submit, or ask Sume to cancel its job")
    .argument("<key>", "the submit's key", parseKey)
    .option(...YES)
    .action((key, flags) => run(flags, import("./cancel.ts").then((m) => m.cancel(key, flags))));

  remote("resolve", "decide what becomes of a parked submit")
    .argument("<key>", "the submit's key", parseKey)
    .option("--job-id <id>", "adopt this job, which must carry the key")
    .option("--resend", "send it again under the same key")
    .option("--abandon", "withdraw it")
    .option(...YES)
    .action((key, flags) => run(flags, import("./resolve.ts").then((m) => m.resolve(key, flags))));

  remote("pause", "hold every paid send, across restarts")
    .option(...YES)
    .action((flags) => run(flags, import("./pause.ts").then((m) => m.pause(flags))));

  remote("resume", "lift a pause")
    .addArgument(new Argument("[scope]", "which pause").choices(SCOPES).default("manual"))
    .option(...YES)
    .action((scope, flags) => run(flags, import("./pause.ts").then((m) => m.resume(scope, flags))));

  const events = program.command("events").description("list, retry and drop undelivered events");
  const list = withLimit(remote("list", "list them (the default)", program.createCommand()))
    .action((flags) => run(flags, import("./events.ts").then((m) => m.listEvents(flags))));
  events.addCommand(list.copyInheritedSettings(events), { isDefault: true });
  remote("retry", "deliver one now", events)
    .argument("<id>", "the event's id", parseName)
    .action((id, flags) => run(flags, import("./events.ts").then((m) => m.retryEvent(id, flags))));
  remote("drop", "give one up for good", events)
    .argument("<id>", "the event's id", parseName)
    .option(...YES)
    .action((id, flags) => run(flags, import("./events.ts").then((m) => m.dropEvent(id, flags))));
}

function withLimit(command: Command): Command {
  return command
    .option("--limit <n>", "list at most this many", integer(1), 50)
    .addOption(new Option("--all", "list with no limit").conflicts("limit"));
}

/** Takes the key as Sume shows it too, with its `:attempt-N`. */
function parseKey(text: string): string {
  try {
    return givenKey("A key", text).key;
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

function parseKeys(text: string, before: string[]): string[] {
  return [...before, parseKey(text)];
}
