import { createHash } from "node:crypto";
import { LIMITS } from "../../src/base/limits.ts";
import { assert, PAID_PATH, Sidecar, until } from "../support/mod.ts";
import { assertUnderCap, memoryCap } from "./machine_programs.ts";

const MiB = 1024 * 1024;
const WAYS = ["proxy", "submit API", "hand-over"] as const;
type Way = typeof WAYS[number];

const sha256 = async (blob: Blob) => createHash("sha256").update(await blob.bytes()).digest("hex");

function image(bytes: number): Blob {
  return new Blob(['{"image_url":"data:image/png;base64,'.padEnd(bytes - 2, "A"), '"}']);
}

/** Each kind of tiny value, and how many of the limit's values one of them counts as. */
const DENSE = {
  "numbers": { brackets: "[]", item: () => "0", values: 1 },
  "empty objects": { brackets: "[]", item: () => "{}", values: 2 },
  "members": { brackets: "{}", item: (index: number) => `"${index.toString(36)}":1`, values: 1 },
};

/** A body of nearly the greatest size: up to `count` items, and a string for the rest. */
function dense({ brackets, item }: typeof DENSE["members"], count: number): Blob {
  const items = [];
  let room = LIMITS.bodyBytes - 100;
  while (items.length < count && room > 0) {
    items.push(item(items.length));
    room -= items.at(-1)!.length + 1;
  }
  const rest = "x".repeat(Math.max(room, 0));
  return new Blob([`{"rest":"${rest}","a":`, brackets[0], items.join(), brackets[1], "}"]);
}

/**
 * A capped sidecar, before a Sume that echoes each body in its receipt, as the real one does. The
 * simulator would keep every body, and so need more memory than the sidecar is given.
 */
async function startCapped(mayAnswer?: Promise<void>) {
  await using stack = new AsyncDisposableStack();
  const sends: { key: string; sha256: string }[] = [];
  const sume = stack.use(
    Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
      if (request.method === "GET") return Response.json({ data: { status: "queued" } });
      const key = request.headers.get("idempotency-key")!;
      const body = await request.blob();
      sends.push({ key, sha256: await sha256(body) });
      await mayAnswer;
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
  await assertUnderCap(rig.sidecar);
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
    await assertUnderCap(rig.sidecar);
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
  await assertUnderCap(rig.sidecar);
});

Deno.test("30 MiB bodies whose callers wait for a slow Sume do not pile up in memory", async () => {
  const slow = Promise.withResolvers<void>();
  await using rig = await startCapped(slow.promise);
  using _ = { [Symbol.dispose]: slow.resolve };
  const body = image(30 * MiB);
  const waiting = [];
  for (let n = 0; n < 16; n++) {
    waiting.push(
      rig.post(WAYS[n % 2], `${n}`, body).catch((error) => ({ status: 0, start: error.message })),
    );
    await until(async () => (await rig.sidecar.call(`/submits/${n}`)).status === 200);
  }
  slow.resolve();
  for (const { status, start } of await Promise.all(waiting)) {
    assert([200, 202].includes(status), start);
  }
  assert.equal(rig.sends.length, waiting.length);
  await assertUnderCap(rig.sidecar);
});

for (const [name, kind] of Object.entries(DENSE)) {
  Deno.test(`32 MiB of dense JSON is refused, and the most values allowed fit under the memory cap: ${name}`, async () => {
    await using rig = await startCapped();
    const most = LIMITS.jsonValues / kind.values;
    const [farOver, over, under] = [Infinity, most + 1, most - 10].map((count) =>
      dense(kind, count)
    );
    const edited = new Blob([under.slice(0, -2), `,${kind.item(most)}`, under.slice(-2)]);
    for (const way of ["proxy", "submit API"] as const) {
      for (const body of [farOver, over]) {
        assert.equal((await rig.post(way, "over", body)).status, 413);
      }
      const { status, start } = await rig.post(way, "dense", under);
      assert(status < 300, start);
    }
    assert.equal((await rig.post("proxy", "dense", edited)).status, 409);
    assert.equal(rig.sends.length, 1);
    await assertUnderCap(rig.sidecar);
  });
}
