import { pMapIterable } from "p-map";
import { ACCOUNT_PAUSE_NOTE } from "./describe.ts";
import { CommandError, EXIT, type ExitCode } from "./exit.ts";
import { note, report } from "./output.ts";
import { Problems } from "./problems.ts";
import { startProgress } from "./progress.ts";
import { type Remote, RemoteError } from "./remote.ts";

export interface Item {
  key: string;
  row?: number;
}

export interface Outcome extends Item {
  outcome: "handed_over" | "known" | "left_alone" | "refused";
  state?: string;
  error?: { code: string; message: string };
}

interface Run<T> {
  items: Iterable<T>;
  total: number;
  atOnce: number;
  signal: AbortSignal;
  send(item: T): Promise<Outcome>;
}

/** Hands many submits over, and accounts for each. */
export class Tally {
  #counts = { handed_over: 0, known: 0, left_alone: 0, refused: 0 };
  #problems = new Problems();

  constructor(private readonly json: boolean | undefined, private readonly unit = "line") {}

  add(result: Outcome): void {
    const { row, ...rest } = result;
    const { key, outcome, error } = rest;
    this.#counts[outcome]++;
    if (error) this.#problems.add(`${row ? `${this.unit} ${row}: ` : ""}${key}: ${error.message}`);
    report(this.json, { [this.unit]: row, ...rest });
  }

  /** Sends the items, and prints the sum of every outcome, however the run ends. */
  async run<T extends Item>(remote: Remote, run: Run<T>): Promise<ExitCode> {
    const { items, total, atOnce, signal, send } = run;
    let failure: unknown;
    let done = 0;
    {
      using _problems = this.#problems;
      // Lines of JSON on the same terminal would tear the bar.
      using bar = startProgress("Handing over", this.json && Deno.stdout.isTerminal() ? 0 : total);
      const untilStopped = function* (): Generator<T> {
        for (const item of items) {
          if (signal.aborted || failure) return;
          yield item;
        }
      };
      // Calls under way are left to finish, so that the sum is true.
      const take = (item: T): Promise<Outcome | void> =>
        orRefused(item, send).catch((error) => void (failure ??= error));
      for await (const result of pMapIterable(untilStopped(), take, { concurrency: atOnce })) {
        if (!result) continue;
        this.add(result);
        bar.update(++done);
      }
    }
    note(
      Object.entries({ ...this.#counts, not_reached: total - done })
        .filter(([outcome, n]) => n > 0 || outcome === "handed_over")
        .map(([outcome, n]) => `${n.toLocaleString("en-US")} ${outcome.replace("_", " ")}`)
        .join(", ") + ".",
    );
    if (done < total) {
      note("The sidecar will finish what it has taken. Run the same command again for the rest.");
      throw failure ?? new CommandError(EXIT.interrupted, "interrupted", "Interrupted.");
    }
    if (await remote.hasAccountPause()) note(ACCOUNT_PAUSE_NOTE);
    return this.#problems.size > 0 ? EXIT.failed : EXIT.done;
  }
}

/** Sends one item. It throws only for a failure that the next item would meet too. */
export async function orRefused<T extends Item>(item: T, send: Run<T>["send"]): Promise<Outcome> {
  const { row, key } = item;
  try {
    return { row, ...await send(item) };
  } catch (error) {
    if (!(error instanceof RemoteError && error.isAboutOne)) throw error;
    const { code, message, submit } = error;
    return { row, key, outcome: "refused", state: submit?.state, error: { code, message } };
  }
}
