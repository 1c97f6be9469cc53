// The flags that choose submits. `list`, `withdraw`, `retry` and `erase` all take the same ones.
import { type Command, InvalidArgumentError, Option } from "commander";
import { STATES } from "../model/submit.ts";
import { JOB_STATUSES } from "../model/sume_terms.ts";

/** The API's name for each filter, and its flag. */
const FILTERS = {
  batch: new Option("--batch <name>", "only those of this batch").argParser(parseName),
  tenant: new Option("--tenant <tenant>", "only this tenant's").argParser(parseName),
  state: new Option("--state <state>", "only those in this state").choices(STATES),
  job_status: new Option("--job-status <status>", "only those whose job is so").choices(
    JOB_STATUSES,
  ),
  code: new Option(
    "--code <code>",
    "only those that ended with this error, such as insufficient_funds",
  ).argParser(parseName),
  prefix: new Option("--prefix <text>", "only those whose key begins so, such as acme:").argParser(
    parseName,
  ),
  order: new Option("--order <id>", "only the runs of this order").argParser(parseName),
  message_id: new Option("--message-id <id>", "only those of this message").argParser(parseName),
  job_id: new Option("--job-id <id>", "only the one with this job").argParser(parseName),
};

export type Filters = Partial<Record<keyof typeof FILTERS, string>>;

export function withFilters(command: Command): Command {
  return Object.values(FILTERS).reduce((all, option) => all.addOption(option), command);
}

/** The filters among a command's flags, under the API's names. */
export function filtersOf(flags: object): Filters {
  const given = new Map(Object.entries(flags));
  return Object.fromEntries(
    Object.entries(FILTERS)
      .map(([name, option]) => [name, given.get(option.attributeName())])
      .filter(([, value]) => value !== undefined),
  );
}

/** An unset shell variable must not widen a filter to everything, and a second value must not be lost. */
export function parseName(text: string, previous?: string): string {
  if (previous !== undefined) throw new InvalidArgumentError("Give it once.");
  if (text.trim() === "") throw new InvalidArgumentError("It must not be empty.");
  return text;
}
