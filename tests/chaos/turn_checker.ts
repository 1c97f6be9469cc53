// No ready tenant is starved: while one has a handed-over submit that could go, no other tenant gets
// more than a few first sends out of the backlog.
//
// What the rule allows:
// - Sends that were chosen together can begin in any order, and each sidecar keeps its own turns
//   from its start. A submit whose price has been asked for has had its turn, and waits for that.
// - A tenant or a model that has met a refusal may be passed over.
import type { Submit } from "../../src/submits/submit.ts";
import type { History } from "./history.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

const MOST_IN_A_ROW = 4;

export class TurnChecker {
  /** For each tenant that is waiting, the first sends that each other tenant has had meanwhile. */
  #passedBy = new Map<string | undefined, (string | undefined)[]>();
  #lastTurnAt = 0;
  #refusedModels = new Set<string>();
  /** The records, as they stood, whose price has been asked for. */
  #priced = new WeakSet<Submit>();

  constructor(private readonly world: World, private readonly histories: History[]) {}

  pricing({ record }: History): void {
    if (!record || !isInBacklog(record)) return;
    this.#priced.add(record);
    this.#passedBy.delete(record.tenant);
  }

  changed({ record, calls }: History, before: Submit | null, process: Process): void {
    const after = record!;
    const { journal, clock, scenario } = this.world;
    if ("failure" in after && after.failure && after.failure.status >= 500) {
      this.#refusedModels.add(modelOf(after));
    }
    if (!before || !isInBacklog(before) || after.state !== "in_doubt") return;
    if (process.startedAt > this.#lastTurnAt) this.#passedBy.clear();
    this.#lastTurnAt = clock.now;
    this.#passedBy.delete(after.tenant);
    // A caller who waits for it takes it out of turn.
    const isAwaited = calls.some(({ kind, answeredAt }) =>
      kind === "submit" && answeredAt > clock.now
    );
    if (before.sends.length > 0 || isAwaited) return;
    if (process.troubledUntil >= clock.now - 1000) return this.#passedBy.clear();

    const records = this.histories.flatMap(({ record }) => record ?? []);
    for (const [tenant, own] of Map.groupBy(records.filter(isInBacklog), ({ tenant }) => tenant)) {
      const isReady = own.every((record) => !record.failure) &&
        own.some((record) =>
          record.dueAt <= clock.now - this.world.clockSpreadMs &&
          !this.#refusedModels.has(modelOf(record)) && !this.#priced.has(record)
        );
      const passedBy = isReady ? [...this.#passedBy.get(tenant) ?? [], after.tenant] : [];
      if (tenant === after.tenant) continue;
      this.#passedBy.set(tenant, passedBy);
      if (isReady) journal.count("turn: taken while another tenant was ready");
      if (
        passedBy.filter((other) => other === after.tenant).length >
          MOST_IN_A_ROW * scenario.sidecars
      ) {
        journal.fail("fairness", `tenant ${tenant} waits while ${after.tenant} sends on and on`);
      }
    }
  }
}

function isInBacklog(record: Submit): record is Submit & { state: "queued" } {
  return record.state === "queued" && record.deadline === null;
}

function modelOf({ request }: Submit): string {
  return request.model ?? request.path;
}
