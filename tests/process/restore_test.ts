// A real backup is put back, after Sume has made jobs that it lacks and has forgotten their keys.
import { cli } from "../cli/run_cli.ts";
import { assert, BODY, type Json, PAID_PATH, type Rig, startRig, until } from "../support/mod.ts";

const ROUTER = "/v1/video-router/generate";

/** Makes a backup, and returns a function that restores it. */
async function backUp({ sume, sidecar }: Rig): Promise<() => Promise<void>> {
  const copy = `${sidecar.directory}/${crypto.randomUUID()}.db`;
  assert.equal((await cli(sidecar, ["backup", copy])).code, 0);
  return async () => {
    sume.forgetKeys();
    await sidecar.kill();
    // The first calls then arrive while the store is still catching up.
    sume.addFaults({ kind: "delay", path: "/v1/jobs", ms: 700 });
    await sidecar.start({ ONCE_KV: copy });
  };
}

function byContent({ sidecar }: Rig, body: Json, headers: Json = {}, path = PAID_PATH) {
  const key = headers["idempotency-key"] ?? crypto.randomUUID();
  const keyed = key === "none" ? {} : { "idempotency-key": key };
  const { "idempotency-key": _, ...others } = headers;
  return sidecar.call(`/by-content${path}`, { body, headers: { ...others, ...keyed } });
}

const jobIn = ({ json, text }: Json): string => json.data?.job.id ?? assert.fail(text);

Deno.test("after a restore, a repeat by content is not paid for again", async (t) => {
  await using rig = await startRig({ sume: { jobMs: null, renameInput: true } });
  const { sume, sidecar } = rig;
  const [none, stable] = [{ "idempotency-key": "none" }, { "idempotency-key": "stable" }];
  const acme = { "once-tenant": "acme" };
  const edit = { model: "clip", prompt: "Edit", image_urls: ["https://example.com/a.png"] };
  const repeats: [Json, Json, Json, string?][] = [
    [BODY, {}, {}],
    [edit, {}, {}, ROUTER],
    [{ prompt: "Keyless first" }, { ...none, ...acme }, acme],
    [{ prompt: "Keyless later" }, {}, none],
    [{ prompt: "Stable" }, stable, {}],
  ];
  const restore = await backUp(rig);
  const jobs: string[] = [];
  for (const [body, first, , path] of repeats) {
    jobs.push(jobIn(await byContent(rig, body, first, path)));
  }
  const acmesKey = { ...acme, "idempotency-key": "acme-1" };
  const acmesJob = jobIn(await byContent(rig, { prompt: "Acme's" }, acmesKey));
  await byContent(rig, { prompt: "Seeded", seed: 7 });
  const failed = jobIn(await byContent(rig, { prompt: "Fails" }));
  sume.finishJob(failed, "failed");
  const paid = sume.charges().length;
  await restore();

  await t.step("a new key or none gets the job, during the catch-up and after it", async () => {
    for (let round = 0; round < 2; round++) {
      const answers = repeats.map(([body, , later, path]) => byContent(rig, body, later, path));
      const got = await Promise.all(answers);
      assert.equal(sume.charges().length, paid);
      assert.deepEqual(got.map(jobIn), jobs);
    }
  });

  await t.step("a call that only may be a repeat gets neither that job nor a new one", async () => {
    for (
      const { status, json } of [
        await byContent(rig, { prompt: "Acme's" }, acme),
        await byContent(rig, { prompt: "Acme's" }, { "once-tenant": "other" }),
        await byContent(rig, { prompt: "Seeded" }),
        await byContent(rig, { prompt: "Seeded", seed: 8 }),
        await byContent(rig, { prompt: "Seeded", seed: 7 }, {}, "/v1/image-1.0/generate"),
      ]
    ) assert.deepEqual([status, json.error?.code], [409, "possible_repeat"]);
    assert.equal(sume.charges().length, paid);
  });

  await t.step("the first call's key settles whose the job is", async () => {
    assert.equal(jobIn(await byContent(rig, { prompt: "Acme's" }, acmesKey)), acmesJob);
    assert.equal(jobIn(await byContent(rig, { prompt: "Acme's" }, acme)), acmesJob);
    assert.equal(sume.charges().length, paid);
  });

  await t.step("other orders get jobs of their own", async () => {
    const before = sume.charges().length;
    await byContent(rig, { prompt: "Acme's" }, { "once-tenant": "other" });
    await byContent(rig, { prompt: "Fails" });
    await byContent(rig, { text: "Shares no field" });
    await byContent(rig, { ...edit, image_urls: ["https://example.com/b.png"] }, {}, ROUTER);
    assert.equal(sume.charges().length, before + 4);
  });

  await t.step("after the repeat window, only a stable key is a replay", async () => {
    await sidecar.restart({ ONCE_REPEAT_WINDOW: "1s" });
    await new Promise((resolve) => setTimeout(resolve, 1100));
    const before = sume.charges().length;
    assert.equal(jobIn(await byContent(rig, { prompt: "Stable" }, stable)), jobs[4]);
    await byContent(rig, { prompt: "Seeded", seed: 7 });
    assert.equal(sume.charges().length, before + 1);
  });
});

Deno.test("after a restore, a message id in another spelling is not paid for again", async () => {
  await using rig = await startRig({ sume: { jobMs: null } });
  const { sume, sidecar } = rig;
  const spellings = [
    ["cafe\u0301", "caf\u00e9"],
    ["m-1\n", "m-1"],
    [" m-2", "m-2 "],
    ["m-3", "m-3\t"],
  ];
  const send = async (id: string) => (await sidecar.submit({ message: { id } })).json.job?.id;
  const restore = await backUp(rig);
  const jobs = await Promise.all(spellings.map(([first]) => send(first)));
  await restore();
  const during = await Promise.all(spellings.slice(0, 2).map(([, later]) => send(later)));
  await sidecar.restart();
  const after = await Promise.all(spellings.slice(2).map(([, later]) => send(later)));
  assert.equal(sume.charges().length, spellings.length);
  assert.deepEqual([...during, ...after], jobs);
  await send("m-4");
  assert.equal(sume.charges().length, spellings.length + 1);
});

Deno.test("after a restore, tokens wait until the owner has checked them", async () => {
  await using rig = await startRig({ env: { ONCE_TOKEN: "the-owners-token-for-tests" } });
  const { sume, sidecar } = rig;
  const make = async (tenant: string) => {
    const { json } = await sidecar.call("/tokens", { body: { name: "a", role: "submit", tenant } });
    return { id: json.id, headers: { "x-api-key": json.token, "idempotency-key": "none" } };
  };
  const [kept, revoked] = [await make("kept"), await make("revoked")];
  const revoke = () => sidecar.call(`/tokens/${revoked.id}`, { method: "DELETE" });
  const restore = await backUp(rig);
  const jobId = jobIn(await byContent(rig, BODY, kept.headers));
  await revoke();
  await restore();

  for (let starts = 0; starts < 2; starts++) {
    await until(async () => (await sidecar.pauses()).every(({ scope }) => scope !== "catch_up"));
    const { status, json } = await byContent(rig, BODY, revoked.headers);
    assert.equal(sume.charges().length, 1);
    assert.deepEqual([status, json.error.code], [503, "paused"]);
    assert.equal((await sidecar.call("/submits", revoked)).status, 503);
    await sidecar.restart();
  }
  await revoke();
  await sidecar.call("/pauses/restored", { method: "DELETE" });
  assert.equal((await byContent(rig, BODY, revoked.headers)).status, 401);
  assert.equal(jobIn(await byContent(rig, BODY, kept.headers)), jobId);
  assert.equal(sume.charges().length, 1);
});
