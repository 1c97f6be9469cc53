import { createHash } from "node:crypto";
import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { assert, type Json, type Sidecar, startRig } from "../support/mod.ts";

const GIB = 1024 ** 3;
const MAX_RISE_MB = 50;
/** Every byte value in turn, as in the simulator's downloads. */
const CHUNK = Uint8Array.from({ length: 65_536 }, (_, index) => index);

async function residentMb({ pid }: Sidecar): Promise<number> {
  const { stdout } = await new Deno.Command("ps", { args: ["-o", "rss=", "-p", `${pid}`] })
    .output();
  const kib = Number(new TextDecoder().decode(stdout));
  assert(kib > 0, "This test needs a ps that reports resident memory");
  return kib * 1024 / 1e6;
}

/** `work` calls `moved` with each chunk, and the sidecar's memory is sampled every 16 MiB. */
async function assertFlatMemory(
  sidecar: Sidecar,
  work: (moved: (chunk: Uint8Array) => Promise<void>) => Promise<void>,
): Promise<void> {
  const before = await residentMb(sidecar);
  let [peak, sinceSample] = [before, 0];
  await work(async ({ length }) => {
    if ((sinceSample += length) < 16 * 1024 ** 2) return;
    sinceSample = 0;
    peak = Math.max(peak, await residentMb(sidecar));
  });
  console.log(`Resident memory rose by ${(peak - before).toFixed(1)} MB`);
  assert(peak - before < MAX_RISE_MB, `From ${before} MB to ${peak} MB`);
}

for (const length of [`${GIB}`, undefined]) {
  const framing = length ? "with its Content-Length" : "in chunks";
  Deno.test(`a 1 GiB upload streams through whole, ${framing}`, async () => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    await assertFlatMemory(sidecar, async (moved) => {
      const upload = request(`${sidecar.url}/v1/files/upload`, {
        method: "POST",
        headers: {
          "content-type": "application/octet-stream",
          ...length && { "content-length": length },
        },
      });
      const answered = once(upload, "response");
      const hash = createHash("sha256");
      for (let n = 0; n < GIB / CHUNK.length; n++) {
        // Numbered, so that chunks out of order would show.
        const chunk = CHUNK.slice();
        new DataView(chunk.buffer).setUint32(0, n);
        hash.update(chunk);
        if (!upload.write(chunk)) await once(upload, "drain");
        await moved(chunk);
      }
      upload.end();
      const { data }: Json = await json((await answered)[0]);
      assert.deepEqual(data, { size: GIB, sha256: hash.digest("hex") });
    });
    assert.deepEqual(sume.sends().map(({ headers }) => headers["content-length"]), [length]);
  });
}

Deno.test("a 1 GiB download streams through whole, with its Content-Length", async () => {
  await using rig = await startRig();
  await assertFlatMemory(rig.sidecar, async (moved) => {
    const response = await fetch(`${rig.sidecar.url}/v1/files/download?bytes=${GIB}`);
    assert.equal(response.headers.get("content-length"), `${GIB}`);
    const [got, expected] = [createHash("sha256"), createHash("sha256")];
    for await (const chunk of response.body!) {
      got.update(chunk);
      await moved(chunk);
    }
    for (let n = 0; n < GIB / CHUNK.length; n++) expected.update(CHUNK);
    assert.equal(got.digest("hex"), expected.digest("hex"));
  });
});
