// What `withdraw`, `retry` and `erase` share: the sidecar says what it would do, a person agrees,
// and the sidecar does it.
import type { BulkAnswer, BulkItemView } from "../api/rest/bulk_answers.ts";
import { readUsd, toUsd } from "../base/money.ts";
import { CHANGES } from "../model/bulk_outcomes.ts";
import { confirm } from "./confirm.ts";
import { describeUnknown } from "./describe.ts";
import { badInput, CommandError, EXIT } from "./exit.ts";
import { filtersOf } from "./filters.ts";
import { count, describeCounts, note, report } from "./output.ts";
import { Problems } from "./problems.ts";
import { startProgress } from "./progress.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

export interface BulkFlags extends RemoteFlags {
  yes?: boolean;
  dryRun?: boolean;
}

export class BulkCommand {
  #remote: Remote;
  #body: Record<string, unknown>;
  /** How many submits match, once the sidecar has been asked. */
  #total = Infinity;

  constructor(
    private readonly action: "withdraw" | "retry" | "erase",
    keys: string[],
    private readonly flags: BulkFlags & { attempt?: number; reopen?: boolean },
  ) {
    const filters = filtersOf(flags);
    if ((keys.length > 0) === (Object.keys(filters).length > 0)) {
      throw badInput("Give either keys, or filters such as --batch or --tenant.");
    }
    this.#remote = new Remote(flags);
    this.#body = {
      ...keys.length > 0 ? { key: keys } : filters,
      attempt: flags.attempt,
      reopen: flags.reopen,
    };
  }

  /** What the sidecar would do. */
  async preview(): Promise<BulkAnswer> {
    const answer = await this.#call("Counting", true);
    this.#total = answer.matched;
    return answer;
  }

  /** Shows the plan. It gives false for a dry run, and throws if a person does not agree. */
  async agree(preview: BulkAnswer, ...plan: string[]): Promise<boolean> {
    const { matched, counts, changed, examples } = preview;
    const lines = [
      `${count(matched, "submit")} ${matched === 1 ? "matches" : "match"}. ` +
      `What would come of it: ${describeCounts(counts)}.`,
      ...examples.map((key) => `  ${key}`),
      ...changed > examples.length ? ["  …"] : [],
      ...plan,
    ];
    if (this.flags.dryRun) report(this.flags.json, preview, ...lines);
    else await confirm(this.flags.yes, ...lines);
    return !this.flags.dryRun;
  }

  async run(label: string): Promise<BulkAnswer> {
    const answer = await this.#call(label, false);
    if (answer.matched > 0) note(`${describeCounts(answer.counts)}.`);
    return answer;
  }

  async #call(label: string, dryRun: boolean): Promise<BulkAnswer> {
    const { json } = this.flags;
    const showsLines = json && !dryRun;
    using problems = new Problems();
    // Lines of JSON on the same terminal would tear the bar.
    using bar = startProgress(label, showsLines && Deno.stdout.isTerminal() ? 0 : this.#total);
    const body = JSON.stringify({ ...this.#body, dry_run: dryRun });
    const lines = this.#remote.lines<BulkItemView | BulkAnswer>(`/bulk/${this.action}`, {
      body,
    });
    let [done, micros] = [0, 0];
    for await (const line of lines) {
      if ("matched" in line) return line;
      micros += readUsd(this.action === "retry" ? line.price_usd : line.cost_usd) ?? 0;
      bar.update(++done, { detail: `${count(done, "submit")}, $${toUsd(micros)}` });
      if (line.error) problems.add(`${line.key}: ${line.error.message}`);
      if (showsLines && (line.error || CHANGES.includes(line.outcome))) report(json, line);
    }
    throw new CommandError(
      EXIT.unavailable,
      "cut_off",
      "The sidecar's answer broke off. Run the same command again.",
    );
  }
}

/** What the matching submits have cost, in a sentence. */
export function describeCost({ charged_usd, held_usd, unknown_costs }: BulkAnswer): string {
  return `So far they are charged $${charged_usd}, and $${held_usd} more is held.` +
    describeUnknown(unknown_costs);
}

export const NO_MATCH = "No submit matches.";
