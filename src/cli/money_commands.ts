// The commands about money: their flags, and nothing that is slow to load.
import { Command, InvalidArgumentError, Option } from "commander";
import { messageOf } from "../base/errors.ts";
import { readDate } from "../model/calendar.ts";
import { parseUsd } from "../base/money.ts";
import { readGroupings } from "../model/spend_report.ts";
import { parseName } from "./filters.ts";
import type { Helpers } from "./flags.ts";

const date = checked((text) => readDate("It", text));
const usd = checked((text) => (parseUsd("It", text), text));

export function addMoneyCommands(program: Command, { remote, run }: Helpers): void {
  remote("spend", "show what was spent")
    .addOption(
      new Option("--by <groups>", "any of tenant, day and month, with commas between them")
        .argParser(checked(readGroupings)).default(["tenant"], "tenant"),
    )
    .option("--from <date>", "the first day, such as 2027-01-01", date)
    .option("--to <date>", "the last day, which is included", date)
    .option("--tenant <tenant>", "only this tenant's spend", parseName)
    .addOption(new Option("--csv", "print CSV, for a spreadsheet").conflicts("json"))
    .action((flags) => run(flags, import("./spend.ts").then((m) => m.spend(flags))));

  remote("reconcile", "compare Sume's list of jobs with the store, and mend the books")
    .option("--from <date>", "the first day to compare (default: 30 days ago)", date)
    .option("--adopt", "record the keys that the store lacks, so that they replay")
    .action((flags) => run(flags, import("./reconcile.ts").then((m) => m.reconcile(flags))));

  const budget = program.command("budget").description("show, set and remove budgets");
  const ofOneBudget = (name: string, description: string): Command =>
    remote(name, description, budget)
      .option("--workspace", "the budget for everything together")
      .option("--default", "the budget for each tenant that has none of its own")
      .option("--tenant <tenant>", "this tenant's own budget", parseName);
  const list = remote("list", "show the budgets and their use (the default)", new Command())
    .action((flags) => run(flags, import("./budget.ts").then((m) => m.listBudgets(flags))));
  budget.addCommand(list.copyInheritedSettings(budget), { isDefault: true });
  ofOneBudget("set", "set a budget, in place of all its earlier limits")
    .option("--hour <usd>", "the most dollars in one hour of the clock", usd)
    .option("--day <usd>", "the most dollars in one calendar day", usd)
    .option("--month <usd>", "the most dollars in one calendar month", usd)
    .action((flags) => run(flags, import("./budget.ts").then((m) => m.setBudget(flags))));
  ofOneBudget("remove", "remove a budget")
    .action((flags) => run(flags, import("./budget.ts").then((m) => m.removeBudget(flags))));
}

/** A flag's parser, from a function that throws the reason why a text will not do. */
function checked<T>(read: (text: string) => T): (text: string) => T {
  return (text) => {
    try {
      return read(text);
    } catch (error) {
      throw new InvalidArgumentError(messageOf(error));
    }
  };
}
