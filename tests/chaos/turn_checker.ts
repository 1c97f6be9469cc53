// No ready tenant is starved: while one has a handed-over submit that could go, no other tenant gets
// more than a few first sends out of the backlog.
//
// What the rule allows:
// - Sends that were chosen together can begin in any order, and each sidecar keeps its own turns
//   from its start.
// - A turn is seen only when its send begins. One that needs a price first reads its budgets, and
//   may wait for Sume's estimate, while sends that were chosen after it go.
// - A tenant or a model that has met a refusal may be passed over.
import type { BudgetChecker } from "./budget_checker.ts";
import type { History } from "./history.ts";
import type { Process } from "./process.ts";
import type { Submit } from "./record.ts";
import type { World } from "./world.ts";

const MOST_IN_A_ROW = 4;
/** Pricing a turn takes this long, and this many trips to the store. */
const PRICING = { ms: 100, trips: 6 };

export class TurnChecker {
  /** For each tenant that is waiting, the first sends that each other tenant has had meanwhile. */
  #passedBy = new Map<string | undefined, { by: string | undefined; at: number }[]>();
  #lastTurnAt = 0;
  #refusedModels = new Set<string>();
  /** The records, as they stood, whose price has been asked for. */
  #priced = new WeakSet<Submit>();

  constructor(
    private readonly world: World,
    private readonly histories: History[],
    private readonly budgets: BudgetChecker,
  ) {}

  pricing({ record }: History): void {
    if (!record || !isInBacklog(record)) return;
    this.#priced.add(record);
    this.#passedBy.delete(record.tenant);
  }

  changed({ record, calls }: History, before: Submit | null, process: Process): void {
    const after = record!;
    const { journal, clock, scenario } = this.world;
    if (after.live.failure && after.live.failure.status >= 500) {
      this.#refusedModels.add(modelOf(after));
    }
    if (!before || !isInBacklog(before) || after.live.state !== "in_doubt") return;
    if (process.startedAt > this.#lastTurnAt) this.#passedBy.clear();
    this.#lastTurnAt = clock.now;
    this.#passedBy.delete(after.tenant);
    // A caller who waits for it takes it out of turn.
    const isAwaited = calls.some(({ kind, answeredAt }) =>
      kind === "submit" && answeredAt > clock.now
    );
    if (before.live.sends > 0 || isAwaited) return;
    if (process.troubledUntil >= clock.now - 1000) return this.#passedBy.clear();

    const records = this.histories.flatMap(({ record }) => record ?? []);
    for (const [tenant, own] of Map.groupBy(records.filter(isInBacklog), ({ tenant }) => tenant)) {
      const isReady = own.every((record) => !record.live.failure) &&
        own.some((record) =>
          record.live.backlog!.dueAt <= clock.now - this.world.clockSpreadMs &&
          !this.#refusedModels.has(modelOf(record)) && !this.#priced.has(record)
        );
      const pass = { by: after.tenant, at: clock.now };
      const passes = isReady ? [...this.#passedBy.get(tenant) ?? [], pass] : [];
      if (tenant === after.tenant) continue;
      this.#passedBy.set(tenant, passes);
      if (isReady) journal.count("turn: taken while another tenant was ready");
      const mayBeUnderWay = own.some((record) => this.#needsPrice(record)) &&
        clock.now - passes[0]?.at < PRICING.ms + PRICING.trips * scenario.storeLatencyMs;
      const count = passes.filter(({ by }) => by === after.tenant).length;
      if (count > MOST_IN_A_ROW * scenario.sidecars && !mayBeUnderWay) {
        journal.fail("fairness", `tenant ${tenant} waits while ${after.tenant} sends on and on`);
      }
    }
  }

  #needsPrice({ tenant, live }: Submit): boolean {
    const names = ["workspace", "default", `tenants/${tenant}`];
    return live.backlog!.hasMaxSpend ||
      this.budgets.settings.some(({ name }) => names.includes(name));
  }
}

function isInBacklog({ live }: Submit): boolean {
  return live.backlog !== null;
}

function modelOf({ live: { request } }: Submit): string {
  return request!.model ?? request!.path;
}
