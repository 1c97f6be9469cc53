import { realEnvironment } from "../../src/simulator/environment.ts";
import { Simulator } from "../../src/simulator/simulator.ts";
import { STATES } from "../../src/model/submit.ts";
import { FORMAT_VERSION } from "../../src/store/meta.ts";
import { EmbeddedSidecar, type Surroundings } from "../fixtures/embedded_sidecar.ts";
import { bodyOf, DAY_MS, fixturePath, viewOf, WRITTEN_AT } from "../fixtures/stored_data.ts";
import { failingAt } from "./test_store.ts";
import {
  API_KEY,
  assert,
  assertOneCharge,
  DOORS,
  type Json,
  PAID_PATH,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

const FORMATS = Array.from({ length: FORMAT_VERSION }, (_, index) => index + 1);

/** How many accepted submits the fixture of each format has. */
const ACCEPTED: Record<number, number> = { 1: 5, 2: 8, 3: 8 };

/** A sidecar on a copy of a fixture, in front of a Sume that knows none of its jobs. */
async function openCopy(
  format: number,
  startsAt: number,
  beforeOpening?: (surroundings: Surroundings) => Promise<void>,
) {
  const stack = new AsyncDisposableStack();
  const directory = await Deno.makeTempDir();
  stack.defer(() => Deno.remove(directory, { recursive: true }));
  const kv = `${directory}/once.db`;
  await Deno.copyFile(fixturePath(format, "once.db"), kv);
  const aheadMs = startsAt - Date.now();
  const sume = new Simulator({ jobMs: null }, {
    ...realEnvironment,
    now: () => Date.now() + aheadMs,
  });
  const events: Json[] = [];
  const surroundings: Surroundings = {
    kv,
    startsAt,
    sume: (request) =>
      request.method === "GET" && request.url.includes("/v1/jobs/")
        ? Response.json({ error: { code: "not_found", message: "No such job" } }, { status: 404 })
        : sume.fetch(request),
    app: async (request) => (events.push(await request.json()), new Response()),
  };
  await beforeOpening?.(surroundings);
  const sidecar = stack.use(new EmbeddedSidecar(surroundings));
  await sidecar.listen();
  const contents = JSON.parse(await Deno.readTextFile(fixturePath(format, "contents.json")));
  return {
    format,
    sume,
    sidecar,
    events,
    contents,
    [Symbol.asyncDispose]: () => stack.disposeAsync(),
  };
}

type Copy = Awaited<ReturnType<typeof openCopy>>;

async function assertRepeatsCostNothing({ format, sume, sidecar, contents }: Copy) {
  const accepted = contents.submits.filter(({ state }: Json) => state === "accepted");
  assert.equal(accepted.length, ACCEPTED[format]);
  for (const { key, job } of accepted) {
    for (const door of DOORS) {
      const respelled = bodyOf(key).replace("1.50, 1e3", "1.5,1000").replace("\\u00fc", "ü");
      const replay = await sidecar.ask(door, key, { body: respelled });
      assert.deepEqual([replay.jobId, replay.replayed], [job.id, true], replay.text);
      const edited = await sidecar.ask(door, key, { body: bodyOf(key).replace("985", "984") });
      assert.equal(edited.code, "idempotency_conflict", edited.text);
    }
    assert.deepEqual(sume.sends({ key }), []);
  }
}

async function assertSentAsStored({ sume, sidecar }: Copy, key: string) {
  assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
  assert.deepEqual(sume.sends({ key }).map(({ bodyText }) => bodyText), [bodyOf(key)]);
}

for (const format of FORMATS) {
  Deno.test(`a store of format ${format} opens whole, and its work carries on`, async (t) => {
    await using copy = await openCopy(format, WRITTEN_AT + 600_000);
    const { sume, sidecar, events, contents } = copy;

    await t.step(
      "every submit reads as it did, and is found by its state and its job",
      async () => {
        const keysOf = (submits: Json[]) => submits.map(({ key }) => key).sort();
        const list = async (query: string) =>
          keysOf((await sidecar.call(`/submits?${query}`)).json.submits);
        for (const submit of contents.submits) {
          assert.partialDeepStrictEqual(await viewOf(sidecar, submit.key), submit);
          if (submit.job) assert.deepEqual(await list(`job_id=${submit.job.id}`), [submit.key]);
        }
        for (const state of STATES) {
          const stored = keysOf(contents.submits.filter((submit: Json) => submit.state === state));
          assert(stored.length > 0, `The fixture has no ${state} submit`);
          assert.deepEqual(await list(`state=${state}`), stored);
        }
      },
    );

    await t.step("replays match and conflicts conflict", () => assertRepeatsCostNothing(copy));

    await t.step("a chunked body is read to its end", async () => {
      const body = bodyOf("chunked").replace("null", "0");
      const { json } = await sidecar.ask("proxy", "chunked", { body });
      assert.deepEqual(json.error.details.differences, ["a[3]"]);
    });

    await t.step("the undelivered event and the stored webhook reach the app", async () => {
      assert.equal((await sidecar.webhook(contents.webhook)).json.status, "duplicate");
      await sidecar.start();
      const eventOf = (key: string) =>
        until(() => events.find(({ submit }) => submit?.key === key));
      assert.equal((await eventOf("finished")).payload.artifacts.length, 1);
      assert.partialDeepStrictEqual(await eventOf("notified"), contents.webhook);
    });

    await t.step("the pauses hold, and then open submits go out as they were stored", async () => {
      assert.partialDeepStrictEqual(
        new Set(await sidecar.pauses()),
        new Set(contents.pauses),
      );
      assert.deepEqual(sume.sends({ paid: true }), []);
      for (const { scope } of contents.pauses) {
        await sidecar.call(`/pauses/${scope}`, { method: "DELETE" });
      }
      for (const key of ["queued", "doubted", "sending"]) await assertSentAsStored(copy, key);
      assert.equal(sume.charges().length, 3);
    });
  });

  Deno.test(`ten years on, a store of format ${format} still prevents a second charge`, async () => {
    await using copy = await openCopy(format, WRITTEN_AT + 3653 * DAY_MS);
    const { sume, sidecar } = copy;
    await sidecar.start();
    await until(async () => (await sidecar.show("chunked")).receipt === null);
    await assertRepeatsCostNothing(copy);
    await sidecar.call("/pauses/account", { method: "DELETE" });
    await assertSentAsStored(copy, "queued");
    for (const key of ["doubted", "sending"]) {
      assert.equal((await sidecar.untilState(key, "parked")).reason, "key_window_passed");
    }
    assert.equal(sume.sends({ paid: true }).length, 1);
  });

  Deno.test(`the fixture of format ${format} holds no credential and no local path`, async () => {
    const text = new TextDecoder("latin1").decode(
      await Deno.readFile(fixturePath(format, "once.db")),
    );
    assert(text.includes("/v1/video-1.0/generate"), "The search cannot see stored text");
    for (const secret of [API_KEY, WEBHOOK_SECRET]) assert(!text.includes(secret), secret);
    assert.doesNotMatch(text, /file:|\/(tmp|home|Users)\//);
  });
}

Deno.test("a store of format 2 keeps its books, budgets, batches, tokens, stops and aliases", async () => {
  await using copy = await openCopy(2, WRITTEN_AT + 600_000);
  const { sume, sidecar, contents: { reads, token, run, submits } } = copy;
  for (const [path, json] of Object.entries(reads)) {
    assert.partialDeepStrictEqual((await sidecar.call(path)).json, json, path);
  }
  const own = (await sidecar.call("/submits", { headers: { "x-api-key": token } })).json.submits;
  assert.deepEqual(own.map(({ tenant }: Json) => tenant), ["acme"]);

  const lookAlike = JSON.stringify({ ...run, order: run.order.normalize("NFC") });
  const replay = await sidecar.submit(
    `{"run": ${lookAlike}, "path": "${PAID_PATH}", "body": ${bodyOf(own[0].key)}}`,
  );
  assert.equal(replay.json.job.id, own[0].job.id);
  const keyless = await sidecar.call(`/by-content${PAID_PATH}`, { body: bodyOf("by-content") });
  assert.equal(
    keyless.json.data.job.id,
    submits.find(({ key }: Json) => key === "by-content").job.id,
  );
  const laterLine = await sidecar.submit({ key: "later", batch: "mistake" });
  assert.equal(laterLine.json.error.code, "submit_withdrawn");
  assert.deepEqual(sume.sends({ paid: true }), []);
});

Deno.test("a migration that stops at any commit ends as one that ran through", async () => {
  const stateOf = async ({ sidecar, contents }: Copy) => ({
    views: await Promise.all(contents.submits.map(({ key }: Json) => viewOf(sidecar, key))),
    spend: (await sidecar.call("/spend?by=day")).json,
    counts: (await sidecar.call("/metrics")).text.match(/^once_(records|events)\w*[{ ].*/gm),
    byJob: await Promise.all(
      contents.submits.map(async ({ job }: Json) =>
        job && (await sidecar.call(`/submits?job_id=${job.id}`)).json.submits.length
      ),
    ),
  });
  const withoutTimes = (state: unknown) => JSON.stringify(state).replace(/"2027-[^"]*Z"/g, "0");
  await using whole = await openCopy(1, WRITTEN_AT + 600_000);
  const expected = withoutTimes(await stateOf(whole));
  let commits = 0;
  for (let isWhole = false; !isWhole; commits++) {
    await using copy = await openCopy(1, WRITTEN_AT + 600_000, async (surroundings) => {
      await using first = new EmbeddedSidecar({ ...surroundings, wrapKv: failingAt(commits) });
      isWhole = await first.listen().then(() => true, () => false);
    });
    assert.equal(withoutTimes(await stateOf(copy)), expected, `after ${commits} commits`);
  }
  assert(commits > 10);
});

Deno.test("a store of a newer format is refused with a clear message, and left as it was", async () => {
  await using rig = await startRig();
  const { sidecar } = rig;
  await sidecar.ask("proxy", "order-1");
  await sidecar.terminate();
  using kv = await Deno.openKv(sidecar.kvPath);
  const meta = JSON.parse((await kv.get<string>(["meta"])).value!);
  await kv.set(["meta"], JSON.stringify({ ...meta, format: FORMAT_VERSION + 1 }));
  const before = await Array.fromAsync(kv.list({ prefix: [] }));

  const { code, output } = await sidecar.startAndExit();
  assert.equal(code, 1);
  assert.match(output, new RegExp(`format ${FORMAT_VERSION + 1}.*newer sume-once.*Upgrade`));
  assert.doesNotMatch(output, /\n\s+at /);
  assert.deepEqual(await Array.fromAsync(kv.list({ prefix: [] })), before);
});
