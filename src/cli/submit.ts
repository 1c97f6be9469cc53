import { parse } from "node:path";
import { errorText } from "../api/result_row.ts";
import { readUsd, toUsd } from "../base/money.ts";
import { confirm } from "./confirm.ts";
import { describePause, describePrice } from "./describe.ts";
import { badInput, EXIT, type ExitCode } from "./exit.ts";
import { handOver } from "./hand_over.ts";
import { checkFile, type FileFlags } from "./input/check_file.ts";
import type { CheckedFile } from "./input/checked_file.ts";
import { OutFile } from "./out_file.ts";
import { count, describeCounts, note, print, report } from "./output.ts";
import { Problems } from "./problems.ts";
import { startProgress } from "./progress.ts";
import { Remote, type RemoteFlags } from "./remote.ts";
import { collectResults, resultsFile } from "./results.ts";
import { listenForInterrupt } from "./until_signal.ts";
import { waitForBatch } from "./wait_for_batch.ts";

interface Flags extends RemoteFlags, FileFlags {
  batch?: string;
  check?: boolean;
  dryRun?: boolean;
  wait?: boolean;
  out?: string;
  resubmitRejected?: boolean;
  resubmitWithdrawn?: boolean;
  yes?: boolean;
}

interface Run {
  remote: Remote;
  file: CheckedFile;
  batch: string;
  flags: Flags;
}

/** Each price may be a call to Sume, so a person who is only being asked waits no longer than this. */
const PRICING_MS = 5000;
const WOULD = {
  handed_over: "send",
  known: "replay",
  left_alone: "refuse",
  refused: "refuse",
} as const;

export async function submit(path: string, flags: Flags): Promise<ExitCode> {
  if (flags.encoding && !flags.template) {
    throw badInput("--encoding is for a sheet. Add --template.");
  }
  const remote = new Remote(flags);
  const out = flags.out === undefined ? null : new OutFile(flags.out, [path, flags.template]);
  using file = await checkFile(path, flags, listenForInterrupt());
  const repeats = file.repeats > 0 ? `, and ${count(file.repeats, `repeated ${file.unit}`)}` : "";
  note(`Checked: ${count(file.size, "submit")}${repeats}.`);
  if (flags.check) return EXIT.done;

  const run = { remote, file, flags, batch: flags.batch ?? batchNameOf(path, file) };
  if (flags.dryRun) {
    const { summary, refusals } = await preview(run, Infinity);
    (flags.json ? note : print)(summary);
    return refusals > 0 ? EXIT.failed : EXIT.done;
  }
  // A script has always been able to submit without being asked.
  if (!flags.yes && path !== "-" && Deno.stdin.isTerminal()) {
    const { summary, sends } = await preview(run, PRICING_MS);
    if (sends > 0) await confirm(false, summary);
  }

  note(`Batch: ${run.batch}`);
  const { problems, isInBatch } = await send(run);
  if (!flags.wait && !out) return problems > 0 ? EXIT.failed : EXIT.done;

  // A tenant's token may not read a batch, and waits for its rows as they are collected.
  if (flags.wait && isInBatch) {
    await waitForBatch(remote, run.batch).catch((error) =>
      error.code === "forbidden" || Promise.reject(error)
    );
  }
  const { summary, completed } = await collectResults(remote, file, flags.wait);
  await out?.write(resultsFile(file, out.format));
  note(out ? `${summary} Wrote ${out.path}.` : summary);
  return problems > 0 || (flags.wait && completed < file.size) ? EXIT.failed : EXIT.done;
}

/** The same for the same submits, so that running a file again joins its batch. */
function batchNameOf(path: string, file: CheckedFile): string {
  const name = path === "-" ? "stdin" : [...parse(path).name.trim()].slice(0, 60).join("");
  return `${name}-${file.digest.slice(0, 8)}`;
}

function queryOf({ batch, flags }: Run, more: Record<string, boolean> = {}): URLSearchParams {
  const given = {
    resubmit_rejected: flags.resubmitRejected,
    reopen: flags.resubmitWithdrawn,
    ...more,
  };
  const set = Object.entries(given).filter(([, value]) => value).map(([name]) => [name, "true"]);
  return new URLSearchParams([["batch", batch], ...set]);
}

/** Hands every row over, and prints the sum of the outcomes, however the run ends. */
async function send(run: Run): Promise<{ problems: number; isInBatch: boolean }> {
  const { remote, file, batch, flags: { json } } = run;
  const counts = { handed_over: 0, known: 0, left_alone: 0, refused: 0, not_reached: file.size };
  let isInBatch = false;
  const elsewhere = new Map<string | undefined, number>();
  try {
    using problems = new Problems();
    using bar = startProgress("Handing over", json && Deno.stdout.isTerminal() ? 0 : file.size);
    for await (const [{ row, key }, line] of handOver(remote, file, () => queryOf(run))) {
      const { outcome, state } = line;
      const error = line.error && { code: line.error.code, message: line.error.message };
      counts[outcome]++;
      isInBatch ||= line.batch === batch;
      if (outcome === "handed_over" && line.batch !== batch) {
        elsewhere.set(line.batch, (elsewhere.get(line.batch) ?? 0) + 1);
      }
      if (error) problems.add(`${file.unit} ${row}: ${key}: ${error.message}`);
      // The submit under this key, if there is one, is not the result of this row.
      if (outcome === "refused" || !state) {
        file.setResult(row, {
          state: outcome === "refused" ? outcome : "withdrawn",
          error: errorText(error),
        });
      }
      report(json, { [file.unit]: row, key, outcome, state, error });
      const done = file.size - --counts.not_reached;
      bar.update(done, { detail: `${done} of ${file.size}` });
    }
  } finally {
    note(`${describeCounts(counts, "handed_over")}.`);
    // Whoever wants to stop these must know the name to give.
    for (const [name, rows] of elsewhere) {
      const why = `named by the ${file.unit} or by an earlier run`;
      note(`${count(rows, "submit")} went to the batch ${name}, ${why}.`);
    }
    if (counts.not_reached > 0) {
      note("The sidecar will finish what it has taken. Run the same command again for the rest.");
    }
  }
  (await remote.pausesIfShown()).map(describePause).forEach(note);
  return { problems: counts.left_alone + counts.refused, isInBatch };
}

/** What handing the file over would do. Rows that are reached after `pricingMs` get no price. */
async function preview(
  run: Run,
  pricingMs: number,
): Promise<{ summary: string; sends: number; refusals: number }> {
  const { remote, file, flags } = run;
  const json = flags.json && flags.dryRun;
  const counts = { send: 0, replay: 0, refuse: 0 };
  let [micros, unpriced] = [0, 0];
  const pricesUntil = performance.now() + pricingMs;
  const query = (): URLSearchParams =>
    queryOf(run, { dry_run: true, skip_prices: performance.now() > pricesUntil });
  using problems = new Problems();
  using bar = startProgress("Pricing", json && Deno.stdout.isTerminal() ? 0 : file.size);
  for await (const [{ row, key }, { outcome, price_usd, error }] of handOver(remote, file, query)) {
    const would = WOULD[outcome];
    counts[would]++;
    const price = would === "send" ? readUsd(price_usd) : 0;
    if (price === null) unpriced++;
    else micros += price;
    if (error) problems.add(`${file.unit} ${row}: ${key}: ${error.message}`);
    report(json, { [file.unit]: row, key, would, price_usd: price_usd ?? null, error });
    bar.increment({ detail: `${counts.send} to send, $${toUsd(micros)}` });
  }
  const { send, replay, refuse } = counts;
  const summary =
    `${describeCounts({ to_send: send, to_replay: replay, refused: refuse }, "to_send")}. ` +
    describePrice(send, toUsd(micros), unpriced);
  return { summary, sends: send, refusals: refuse };
}
