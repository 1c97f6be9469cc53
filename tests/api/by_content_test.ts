// The proxy for clients that make a random key for each call, or send none.
import { assert, BODY, type Json, PAID_PATH, startRig, until } from "../support/mod.ts";
import { callTool } from "./mcp_call.ts";

const PATH = `/by-content${PAID_PATH}`;

Deno.test("/by-content", async (t) => {
  await using rig = await startRig({ sume: { jobMs: null } });
  const { sume, sidecar } = rig;
  const post = (prompt: string, headers: Record<string, string> = {}, path = PATH) =>
    sidecar.call(path, { body: { prompt }, headers });
  const order = async (...given: Parameters<typeof post>): Promise<Json> => {
    const { status, json, text } = await post(...given);
    assert.equal(status, 202, text);
    return json.data;
  };
  const randomKey = () => ({ "idempotency-key": crypto.randomUUID() });
  /** The step's answers must name `count` jobs, and those must be all that it was charged for. */
  const costs = (count: number, name: string, act: () => Promise<Json[]>) =>
    t.step(name, async () => {
      const before = sume.charges().length;
      const jobIds = new Set((await act()).map(({ job }) => job.id));
      assert.deepEqual(
        sume.charges().slice(before).map(({ jobId }) => jobId).sort(),
        [...jobIds].sort(),
      );
      assert.equal(jobIds.size, count);
    });

  await costs(
    1,
    "equal calls that arrive together make one job",
    () =>
      Promise.all(
        Array.from({ length: 40 }, (_, i) => order("together", i % 2 ? randomKey() : {})),
      ),
  );

  await costs(1, "a keyed submit of the same content that fails hides no earlier job", async () => {
    const first = await order("shadowed", randomKey());
    sume.addFaults({ kind: "error", code: "invalid_request", key: "shadow" });
    assert.equal((await post("shadowed", { "idempotency-key": "shadow" }, PAID_PATH)).status, 400);
    return [first, await order("shadowed", randomKey()), await order("shadowed")];
  });

  await costs(1, "a random key in the body is no part of the content", async () => {
    const send = async () =>
      (await sidecar.call(PATH, {
        body: { prompt: "keyed", idempotency_key: crypto.randomUUID() },
      })).json.data;
    return [await send(), await send()];
  });

  await costs(1, "a lost answer, a restart and a repeat with a new key", async () => {
    sume.addFaults({ kind: "stall", when: "after", path: PAID_PATH });
    const charged = sume.charges().length;
    const lost = assert.rejects(post("lost", randomKey()));
    await until(() => sume.charges().length > charged);
    await sidecar.restart();
    await lost;
    return [await order("lost", randomKey())];
  });

  await costs(1, "the new key is a replay from then on, at the plain proxy too", async () => {
    const key = randomKey();
    const answers = [
      await order("alias", randomKey()),
      await order("alias", key),
      await order("alias", key, PAID_PATH),
    ];
    assert.deepEqual(answers.map((data) => data.idempotency_hit), [false, true, true]);
    return answers;
  });

  await costs(3, "two tenants, and calls with none, are never joined", async () => {
    const tenants: Record<string, string>[] = [{ "once-tenant": "a" }, { "once-tenant": "b" }, {}];
    return await Promise.all([...tenants, ...tenants].map((tenant) => order("shared", tenant)));
  });

  await costs(2, "a job that failed is not replayed", async () => {
    const first = await order("fails");
    sume.finishJob(first.job.id, "failed");
    // A client learns of the failure by asking, and so does the sidecar.
    await sidecar.call(new URL(first.status_url).pathname);
    return [first, await order("fails"), await order("fails", randomKey())];
  });

  await costs(
    2,
    "the plain proxy still takes a new key for a new order, and needs one",
    async () => {
      assert.equal((await post("plain", {}, PAID_PATH)).json.error.code, "identity_required");
      return [
        await order("plain", randomKey(), PAID_PATH),
        await order("plain", randomKey(), PAID_PATH),
      ];
    },
  );

  await costs(1, "URLs in answers keep the prefix, however the base URL was typed", async () => {
    const rest = PAID_PATH.slice("/v1".length);
    const answers = [];
    for (const base of ["/by-content/v1", "/by-content", "/by-content//v1", "/by-content/v1/v1"]) {
      const data = await order("urls", {}, base + rest);
      const job = `${sidecar.url}/by-content/v1/jobs/${data.job.id}`;
      assert.equal(data.status_url, `${job}/status`);
      const status = await sidecar.call(new URL(data.status_url).pathname);
      assert.equal(status.json.data.result_url, `${job}/result`);
      answers.push(data);
    }
    return answers;
  });

  await costs(2, "the same request after the window is a new order", async () => {
    await sidecar.restart({ ONCE_REPEAT_WINDOW: "1s" });
    const first = await order("window");
    await new Promise((resolve) => setTimeout(resolve, 1100));
    return [first, await order("window")];
  });
});

for (const state of ["is still queued", "has only just been sent"]) {
  Deno.test(`a store's first match by content finds an old submit that ${state}`, async () => {
    await using rig = await startRig({ env: { ONCE_REPEAT_WINDOW: "3s" }, sume: { jobMs: null } });
    const { sume, sidecar } = rig;
    const resume = async () => {
      await sidecar.call("/pauses/manual", { method: "DELETE" });
      return await sidecar.untilState("old", "accepted");
    };
    await sidecar.call("/pauses/manual", { method: "PUT" });
    await sidecar.submit({ key: "old" }, { headers: { prefer: "respond-async" } });
    // The window is also measured by Sume's clock, which shows only whole seconds.
    await new Promise((resolve) => setTimeout(resolve, 4100));
    if (state === "is still queued") {
      await sidecar.call(PATH, { body: BODY, headers: { prefer: "wait=0" } });
      await sidecar.restart();
    }
    const { job } = await resume();
    const { json } = await sidecar.call(PATH, { body: BODY });
    assert.equal(sume.charges().length, 1);
    assert.equal(json.data.job.id, job.id);
  });
}

Deno.test("a new attempt of a second take leaves the first take's repeats alone", async () => {
  await using rig = await startRig({ sume: { jobMs: null } });
  const { sume, sidecar } = rig;
  const order = { path: "/v1/video-router/generate", body: { model: "a", ...BODY } };
  const generate = async (take: number) =>
    (await callTool(sidecar, "generate", { ...order, max_spend_usd: 1, take })).value;
  const [first, second] = [await generate(1), await generate(2)];
  sume.finishJob(second.job_id, "failed");
  const { job } = (await sidecar.call("/submits", { body: { key: second.key, attempt: 2 } })).json;
  const repeated = [(await generate(1)).job_id, (await generate(2)).job_id];
  assert.equal(sume.charges().length, 3);
  assert.deepEqual(repeated, [first.job_id, job.id]);
});
