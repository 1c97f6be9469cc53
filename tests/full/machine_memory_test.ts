import { createHash } from "node:crypto";
import { LIMITS } from "../../src/base/limits.ts";
import { assert, PAID_PATH, Sidecar, until } from "../support/mod.ts";
import { memoryCap, peakMiB } from "./machine_programs.ts";

const MiB = 1024 * 1024;
const WAYS = ["proxy", "submit API", "hand-over"] as const;
type Way = typeof WAYS[number];

const sha256 = async (blob: Blob) => createHash("sha256").update(await blob.bytes()).digest("hex");

function image(bytes: number): Blob {
  return new Blob(['{"image_url":"data:image/png;base64,'.padEnd(bytes - 2, "A"), '"}']);
}

/** Bodies of the greatest size that hold millions of values. */
const DENSE: Record<string, () => Blob> = {
  "numbers": () => filled('{"a":[', () => "0", "]}"),
  "empty objects": () => filled('{"a":[', () => "{}", "]}"),
  "members": () => filled("{", (index) => `"${index.toString(36)}":1`, "}"),
};

function filled(open: string, item: (index: number) => string, close: string): Blob {
  const items = [];
  for (let size = 32; size < LIMITS.bodyBytes; size += items.at(-1)!.length + 1) {
    items.push(item(items.length));
  }
  return new Blob([open, items.join(), close]);
}

/**
 * A capped sidecar, before a Sume that echoes each body in its receipt, as the real one does. The
 * simulator would keep every body, and so need more memory than the sidecar is given.
 */
async function startCapped() {
  await using stack = new AsyncDisposableStack();
  const sends: { key: string; sha256: string }[] = [];
  const sume = stack.use(
    Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
      const key = request.headers.get("idempotency-key")!;
      const body = await request.blob();
      sends.push({ key, sha256: await sha256(body) });
      const receipt = new Blob([`{"data":{"job":{"id":"job_${key}","input":`, body, "}}}"]);
      return new Response(receipt, {
        status: 202,
        headers: { "content-type": "application/json" },
      });
    }),
  );
  const sidecar = stack.use(
    new Sidecar(`http://127.0.0.1:${sume.addr.port}`, { wrapper: await memoryCap() }),
  );
  await sidecar.start();

  /** The status and the start of the answer, of which no more is kept. */
  async function post(way: Way, key: string, body: Blob, streamed = false) {
    const whole = way === "proxy" ? body : new Blob([`{"path":"${PAID_PATH}","body":`, body, "}"]);
    const response = await fetch(sidecar.url + (way === "proxy" ? PAID_PATH : "/submits"), {
      method: "POST",
      headers: {
        "idempotency-key": key,
        "prefer": way === "hand-over" ? "respond-async" : "wait=300",
      },
      body: streamed ? whole.stream() : whole,
    }).catch((cause) => Promise.reject(new Error(sidecar.output.slice(-1500), { cause })));
    let [start, bytes] = ["", 0];
    for await (const chunk of response.body!) {
      start ||= new TextDecoder().decode(chunk.subarray(0, 500));
      bytes += chunk.length;
    }
    return { status: response.status, start, bytes };
  }
  const owned = stack.move();
  return { sidecar, sends, post, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

Deno.test("a body of the greatest size is sent whole, and a larger one is refused", async () => {
  await using rig = await startCapped();
  const greatest = image(LIMITS.bodyBytes);
  const farOver = new Blob([greatest, ...Array(63).fill(greatest)]);
  for (const way of ["proxy", "submit API"] as const) {
    const { status, bytes } = await rig.post(way, way.slice(0, 5), greatest);
    assert(status < 300 && bytes > greatest.size, `${status}`);
    for (const body of [image(LIMITS.bodyBytes + 1), farOver]) {
      for (const streamed of [false, true]) {
        assert.equal((await rig.post(way, "over", body, streamed)).status, 413);
      }
    }
  }
  assert.deepEqual(rig.sends.map((send) => send.sha256), Array(2).fill(await sha256(greatest)));
  console.log(`Peak resident memory: ${await peakMiB(rig.sidecar)} MiB`);
});

for (const way of WAYS) {
  Deno.test(`fifty 30 MiB bodies at once fit under the memory cap: ${way}`, async () => {
    await using rig = await startCapped();
    const body = image(30 * MiB);
    const answers = await Promise.all(
      Array.from({ length: 50 }, (_, n) => rig.post(way, `${n}`, body)),
    );
    const taken = [];
    for (const [n, { status, start }] of answers.entries()) {
      if (status < 300) taken.push(`${n}`);
      else assert.match(start, /"code":"overloaded"/);
    }
    assert(taken.length > 0, "Every call was refused");
    // The room comes back.
    assert((await rig.post(way, "later", body)).status < 300);
    taken.push("later");
    await until(async () => {
      const { json } = await rig.sidecar.call("/submits?state=accepted&limit=100");
      return json.submits.length === taken.length;
    }, 120_000);
    const hash = await sha256(body);
    assert.deepEqual(new Set(rig.sends), new Set(taken.map((key) => ({ key, sha256: hash }))));
    console.log(
      `Took ${taken.length - 1} of 50; peak resident memory: ${await peakMiB(rig.sidecar)} MiB`,
    );
  });
}

Deno.test("fifty reads at once of a 30 MiB receipt fit under the memory cap", async () => {
  await using rig = await startCapped();
  await rig.post("proxy", "large", image(30 * MiB));
  const statuses = await Promise.all(Array.from({ length: 50 }, async () => {
    const response = await fetch(`${rig.sidecar.url}/submits/large`)
      .catch((cause) => Promise.reject(new Error(rig.sidecar.output.slice(-1500), { cause })));
    await response.body!.pipeTo(new WritableStream());
    return response.status;
  }));
  assert(
    statuses.includes(200) && statuses.every((status) => status === 200 || status === 503),
    `${statuses}`,
  );
  console.log(`Peak resident memory: ${await peakMiB(rig.sidecar)} MiB`);
});

for (const [name, make] of Object.entries(DENSE)) {
  Deno.test(`32 MiB of dense JSON is taken, or refused for its size, under the memory cap: ${name}`, async () => {
    await using rig = await startCapped();
    const body = make();
    const edited = new Blob(['{"edited":1,', body.slice(1)]);
    for (const way of ["proxy", "submit API"] as const) {
      const startedAt = performance.now();
      const { status, start } = await rig.post(way, "dense", body);
      const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
      console.log(
        `${way}: ${status} in ${seconds} s; peak resident memory: ${await peakMiB(
          rig.sidecar,
        )} MiB`,
      );
      assert(status < 300 || status === 413, start);
      assert.equal((await rig.post(way, "dense", edited)).status, status < 300 ? 409 : 413);
      assert.equal(rig.sends.length, status < 300 ? 1 : 0);
    }
  });
}
