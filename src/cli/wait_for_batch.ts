import { setTimeout as sleep } from "node:timers/promises";
import type { SubmitPage } from "../api/answers.ts";
import type { BatchView } from "../api/rest/bulk_answers.ts";
import { describePause } from "./describe.ts";
import { CommandError, EXIT } from "./exit.ts";
import { describeCounts, note } from "./output.ts";
import { startProgress } from "./progress.ts";
import { batchPath, type Remote } from "./remote.ts";

/** Sume gives a job's final cost a moment after its end. */
const COST_MS = 5000;
const AGAIN_MS = 250;
/** A sidecar that restarts within this time does not end a wait. */
const AWAY_MS = 30_000;
/** The pauses that a person may have to end. The others pass within minutes. */
const LASTING = ["account", "manual", "restored"];

/** The batch, once none of it is waiting or running. */
export async function waitForBatch(remote: Remote, name: string): Promise<BatchView> {
  const read = (prefer?: string): Promise<BatchView> =>
    patiently(() => remote.call(batchPath(name), { prefer }));
  let batch = await read();
  const total = unfinished(batch);
  using bar = startProgress("Waiting", total);
  let told: string | undefined;
  while (unfinished(batch) > 0) {
    const hold = batch.counts.running === 0 ? await whatHolds(remote, name) : undefined;
    // At a terminal, the bar says it.
    if (hold && hold !== told && !Deno.stderr.isTerminal()) note(hold);
    told = hold;
    const detail = hold ?? `$${batch.charged_usd}  ${describeCounts(batch.counts)}`;
    bar.update(Math.max(0, total - unfinished(batch)), { detail });
    batch = await read("wait=1");
  }
  for (let ms = 0; Number(batch.held_usd) > 0 && ms < COST_MS; ms += AGAIN_MS) {
    await sleep(AGAIN_MS);
    batch = await read();
  }
  return batch;
}

/** Why nothing of the batch is being sent, if that may take a person to end. */
async function whatHolds(remote: Remote, batch: string): Promise<string | undefined> {
  const pause = (await remote.pausesIfShown()).find(({ scope }) => LASTING.includes(scope));
  if (pause) return describePause(pause);
  const query = new URLSearchParams({ batch, state: "queued", limit: "1" });
  const { submits } = await patiently(() => remote.call<SubmitPage>(`/submits?${query}`));
  return submits[0]?.waiting_for === "budget" ? "held by a budget; see: budget" : undefined;
}

/** Repeats a read while the sidecar is away. */
export async function patiently<T>(read: () => Promise<T>): Promise<T> {
  const giveUpAt = performance.now() + AWAY_MS;
  while (true) {
    try {
      return await read();
    } catch (error) {
      const isAway = error instanceof CommandError && error.exitCode === EXIT.unavailable;
      if (!isAway || performance.now() > giveUpAt) throw error;
      await sleep(AGAIN_MS);
    }
  }
}

function unfinished({ counts }: BatchView): number {
  return counts.waiting + counts.running;
}
