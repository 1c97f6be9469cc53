import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { assert, assertOneCharge, DOORS, Receiver, type Sidecar, until } from "../support/mod.ts";
import {
  type Cluster,
  freeze,
  HAND_OVER,
  recordCounts,
  startCluster,
  thaw,
} from "./replicas_cluster.ts";
import { writes } from "./replicas_relay.ts";

const CALLERS = 12;
/** A caller that has waited this long goes to another sidecar. */
const CALLER_PATIENCE_MS = 3000;
const SETTLE_MS = 90_000;

/** Repeats a call, on one sidecar after another, until one succeeds. */
async function insist(
  { sidecars }: Cluster,
  first: number,
  ask: (sidecar: Sidecar, signal: AbortSignal) => ReturnType<Sidecar["call"]>,
) {
  let turn = first;
  return await until(async () => {
    const signal = AbortSignal.timeout(CALLER_PATIENCE_MS);
    const answer = await ask(sidecars[turn++ % sidecars.length], signal).catch(() => null);
    if (answer && answer.status < 300) return answer.json;
    assert(!answer || answer.json.error.retryable, answer?.text);
    assert.notEqual(answer?.status, 500, answer?.text);
  }, SETTLE_MS);
}

/** Places one order, and returns the jobs that its callers were told of. */
async function order(cluster: Cluster, index: number): Promise<string[]> {
  const key = `order-${index}`;
  const body = { prompt: key };
  if (index % 7 === 0) cluster.sume.addFaults({ kind: "reset", when: "after", key });
  // Slow answers keep sends under way for the kills to hit.
  else cluster.sume.addFaults({ kind: "delay", when: "after", key, ms: index % 200 });
  if (index % 3 === 0) {
    await insist(
      cluster,
      index / 3,
      (s, signal) => s.submit({ key, body }, { ...HAND_OVER, signal }),
    );
    return [];
  }
  const answers = await Promise.all(
    DOORS.map((door, offset) =>
      insist(cluster, index + offset, (s, signal) => s.ask(door, key, { body, signal }))
    ),
  );
  return answers.map((json) => (json.data ?? json).job.id);
}

Deno.test("three sidecars charge once and lose nothing through kills, freezes and store faults", async () => {
  await using app = new Receiver();
  await using cluster = await startCluster(3, {
    relayed: true,
    sume: { jobMs: 500, pollSeconds: 1 },
    env: { ONCE_EVENTS_URL: app.url },
  });
  const { sume, denokv, relay, sidecars } = cluster;
  const [a, b, c] = sidecars;

  const told: string[][] = [];
  let [next, done, loading] = [0, 0, true];
  const load = Promise.all(Array.from({ length: CALLERS }, async () => {
    for (; loading; done++) {
      const index = next++;
      told[index] = await order(cluster, index);
    }
  }));
  const progress = (): Promise<unknown> => {
    const goal = done + 40;
    return Promise.race([load, until(() => done >= goal, SETTLE_MS)]);
  };
  const frozen = async (sidecar: Sidecar, ms: number): Promise<void> => {
    freeze(sidecar);
    await sleep(ms);
    thaw(sidecar);
  };
  const restartStore = async (): Promise<void> => {
    await denokv.kill();
    await denokv.start();
  };
  let requests = 0;
  const faults = [
    () => a.restart(),
    () => frozen(b, 2000),
    restartStore,
    () => relay.fate = () => ++requests % 100 === 0 ? "cut" : "pass",
    // Long enough to be taken for dead.
    () => frozen(c, 12_000),
    () => Promise.all([b.restart(), restartStore()]),
    async () => {
      relay.fate = (text) => writes(text, "order-") && relay.met.mute === 0 ? "mute" : "pass";
      await sleep(6000);
      await relay.release();
    },
    () => Promise.all(sidecars.map((sidecar) => sidecar.restart())),
  ];
  try {
    for (const fault of faults) {
      await progress();
      await fault();
    }
    await progress();
  } finally {
    loading = false;
    await load;
  }

  const ended = () => new Set(app.taken.map(({ json }) => json.submit?.key));
  await until(() => ended().size >= told.length, SETTLE_MS);
  assert.equal(sume.charges().length, told.length);
  const events = Map.groupBy(app.received, ({ json }) => json.submit?.key);
  for (const [index, jobIds] of told.entries()) {
    const key = `order-${index}`;
    const copies = events.get(key)!;
    for (const jobId of [...jobIds, ...copies.map(({ json }) => json.job_id)]) {
      assertOneCharge(sume, key, { jobId });
    }
    assert.equal(new Set(copies.map(({ headers }) => headers.get("idempotency-key"))).size, 1);
    const submit = await sidecars[index % 3].show(key);
    assertOneCharge(sume, key, submit);
    const sends = sume.sends({ key });
    assert.equal(new Set(sends.map(({ bodySha256 }) => bodySha256)).size, 1);
    assert(sends.length <= submit.sends.length, `A send of ${key} is not in its record`);
  }
  for (const sidecar of sidecars) {
    await until(async () => isDeepStrictEqual(await recordCounts(sidecar), { accepted: next }));
  }
  assert(relay.met.cut > 0 && relay.met.mute > 0);
  console.log(
    `${told.length} orders, ${sume.sends({ paid: true }).length} sends, ` +
      `${app.received.length} event deliveries, ${relay.met.cut} store replies cut off`,
  );
});
