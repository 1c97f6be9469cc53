// Helpers for the tests about money. They work on the virtual rig and on real sidecars alike.
import type { Simulator } from "../../src/simulator/simulator.ts";
import { type Answer, assert, type Json } from "../support/mod.ts";
import { SECOND, UPSTREAM, type VirtualRig } from "../support/virtual_rig.ts";

export const ROUTER = "/v1/video-router/generate";
export const ESTIMATE = "/v1/open/estimate";

export const MODELS = {
  clip: { usd: 0.4 },
  film: { usd: 5 },
  icon: { usd: 0.004 },
};

/** The part of an envelope that asks `model` for something that no other key asks for. */
export function order(key: string, model = "clip") {
  return { key, path: ROUTER, body: { model, prompt: key } };
}

export function buy(rig: VirtualRig, key: string, rest: Json = {}, prefer?: string) {
  const { model, ...others } = rest;
  return rig.submit(key, { ...order(key, model), ...others }, prefer);
}

export async function handOver(rig: VirtualRig, key: string, rest: Json = {}): Promise<void> {
  assert.equal((await buy(rig, key, rest, "respond-async")).status, 202);
}

export async function setBudget(rig: VirtualRig, name: string, limits: Json): Promise<Json> {
  const { status, json, text } = await rig.call(`/budgets/${name}`, limits, {}, "PUT");
  assert.equal(status, 200, text);
  return json;
}

export async function spent(rig: VirtualRig, query = ""): Promise<Json[]> {
  return (await rig.call(`/spend?${query}`)).json.rows;
}

/** The names of the budget events that the app has had, once any that are due have come. */
export async function budgetEvents(rig: VirtualRig): Promise<string[]> {
  await rig.clock.sleep(5 * SECOND);
  return rig.events.map(({ json }) => json.event).filter((event) => event.startsWith("budget."));
}

export function micros(usd: string | number | null): number {
  return Math.round(Number(usd) * 1e6);
}

type Reader = { call(path: string): Promise<Answer> };

/** Each tenant's sums, added up from the entries of every stored submit. */
async function rebuilt(sidecar: Reader): Promise<Map<string | null, Json>> {
  const tenants = new Map<string | null, Json>();
  for (let cursor: string | null = ""; cursor !== null;) {
    const { json }: Answer = await sidecar.call(`/submits?limit=100&cursor=${cursor}`);
    for (const { tenant, charges } of json.submits) {
      for (const { state, usd } of charges) {
        const sums = tenants.get(tenant) ??
          { jobs: 0, charged: 0, held: 0, refunded: 0, unpriced: 0 };
        tenants.set(tenant, sums);
        sums.jobs++;
        if (usd === null) sums.unpriced++;
        else sums[state === "possible" ? "held" : state] += micros(usd);
      }
    }
    cursor = json.next_cursor && encodeURIComponent(json.next_cursor);
  }
  return tenants;
}

function sumsOf({ jobs, charged_usd, held_usd, refunded_usd, unpriced }: Json) {
  const [charged, held, refunded] = [charged_usd, held_usd, refunded_usd].map(micros);
  return { jobs, charged, held, refunded, unpriced };
}

/** The stored totals equal those rebuilt from the entries. */
export async function assertTotalsMatchEntries(sidecar: Reader): Promise<void> {
  const { rows } = (await sidecar.call("/spend?by=tenant")).json;
  const stored = new Map(rows.map((row: Json) => [row.tenant, sumsOf(row)]));
  assert.deepEqual(stored, await rebuilt(sidecar));
}

/** The totals also equal the simulator's wallet, with one entry for each of its jobs. */
export async function assertBooksAgree(sidecar: Reader, sume: Simulator): Promise<void> {
  await assertTotalsMatchEntries(sidecar);
  const { chargedUsd, heldUsd, refundedUsd } = sume.wallet();
  assert.deepEqual(sumsOf((await sidecar.call("/spend")).json.rows[0]), {
    jobs: sume.charges().length,
    charged: micros(chargedUsd),
    held: micros(heldUsd),
    refunded: micros(refundedUsd),
    unpriced: 0,
  });
}

/** Makes a job as another program would, past the sidecar, and returns its id. */
export async function buyElsewhere(
  rig: VirtualRig,
  key: string | null,
  prompt = key ?? "keyless",
): Promise<string> {
  const headers = new Headers({ "x-api-key": "first-key", "content-type": "application/json" });
  if (key !== null) headers.set("idempotency-key", key);
  const body = JSON.stringify(order(prompt).body);
  const request = new Request(UPSTREAM + ROUTER, { method: "POST", headers, body });
  const { data } = await rig.clock.during(rig.sume.fetch(request).then((answer) => answer.json()));
  return data.job.id;
}
