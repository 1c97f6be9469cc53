import { assert, assertOneCharge, DOORS, type Rig, startRig } from "../support/mod.ts";

const REQUESTS = 20_000;
const ROUNDS = 4;
const CALLERS = 64;
/** Over the last 10,000 requests: a leak of 5 KB for each would exceed it. */
const MAX_GROWTH_MB = 50;

async function residentMb(pid: number): Promise<number> {
  const { stdout } = await new Deno.Command("ps", { args: ["-o", "rss=", "-p", `${pid}`] })
    .output();
  const kb = Number(new TextDecoder().decode(stdout));
  assert(kb > 0, "ps gave no resident size");
  return kb / 1024;
}

/** Every fifth caller hangs up first, Sume loses every hundredth answer, and everyone retries. */
async function order({ sume, sidecar }: Rig, index: number): Promise<void> {
  const key = `order-${index}`;
  if (index % 100 === 0) sume.addFaults({ kind: "reset", when: "after", key });
  const signal = index % 5 === 0 ? AbortSignal.timeout(index % 20) : undefined;
  await sidecar.ask(DOORS[index % 2], key, { signal }).catch((error) => {
    if (!signal?.aborted) throw error;
  });
  assertOneCharge(sume, key, await sidecar.ask(DOORS[(index >> 1) % 2], key));
}

// denoland/deno#24842
Deno.test("memory levels off under retries and hang-ups, and SIGTERM then ends the process", async () => {
  await using rig = await startRig({ sume: { detailedLedger: false } });
  const sizesMb = [];
  let next = 0;
  for (let round = 1; round <= ROUNDS; round++) {
    await Promise.all(Array.from({ length: CALLERS }, async () => {
      while (next < REQUESTS * round / ROUNDS) await order(rig, next++);
    }));
    sizesMb.push(Math.round(await residentMb(rig.sidecar.pid)));
  }
  console.log(`Resident MB after each ${REQUESTS / ROUNDS} requests: ${sizesMb.join(", ")}`);
  assert.equal(rig.sume.charges().length, REQUESTS);
  // `terminate` gives up before the 45 s that a caller who hung up would have waited.
  assert.equal((await rig.sidecar.terminate()).code, 0);
  const growthMb = sizesMb[ROUNDS - 1] - sizesMb[ROUNDS / 2 - 1];
  assert(growthMb < MAX_GROWTH_MB, `Grew by ${growthMb} MB over the second half`);
});
