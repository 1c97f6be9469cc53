// Sume renames models and rewrites inputs, so a job that differs from a request can still be its job.
import { ROUTER } from "../spend/books.ts";
import { type Answer, assert, assertOneCharge, type Json } from "../support/mod.ts";
import { HOUR, MINUTE, type VirtualRig, virtualTest } from "../support/virtual_rig.ts";
import { paidKeys, UNSEEN_JOB } from "./steps.ts";

const IMAGE = "http://127.0.0.1:4/kite.png";
const OPTIONS = {
  sume: {
    modelAliases: { "sume/auto": "clip", "nano-banana-2": "gemini-image" },
    trimPrompt: true,
    rehostImages: true,
  },
  longestMs: 30 * HOUR,
};

const REWRITTEN = {
  "the model that Sume chose": { model: "sume/auto", prompt: "A kite" },
  "another name for its model": { model: "nano-banana-2", prompt: "A kite" },
  "a trimmed prompt": { model: "clip", prompt: " A kite\n" },
  "Sume's copy of its image": { model: "clip", prompt: "A kite", image_url: IMAGE },
};

const byKey = (rig: VirtualRig, body: Json) => rig.submit("k", { path: ROUTER, body });
const byContent = (rig: VirtualRig, body: Json, key?: string) =>
  rig.call(`/by-content${ROUTER}`, body, key ? { "idempotency-key": key } : {});

/** Makes the call after a backup, and restores that backup once Sume has forgotten the key. */
async function loseInRestore(rig: VirtualRig, call: () => Promise<Answer>, laterMs = 0) {
  const putBack = await rig.copyStore({ marked: true });
  await call();
  await putBack();
  await rig.clock.sleep(laterMs);
  rig.sume.forgetKeys();
  await rig.restart();
  await rig.clock.sleep(MINUTE);
  assert.equal(rig.sume.charges().length, 1);
}

function assertPossibleRepeat({ status, json: { error } }: Answer): void {
  assert.deepEqual([status, error?.code], [409, "possible_repeat"]);
  assert.doesNotMatch(error.message, /(new|another|different|own) key|key of its own/i);
}

for (const [shown, body] of Object.entries(REWRITTEN)) {
  virtualTest(`a look-up adopts a job that shows ${shown}`, async (rig) => {
    rig.sume.addFaults(UNSEEN_JOB);
    assertOneCharge(rig.sume, "k", (await byKey(rig, body)).json);
    assert.equal(rig.sends().length, 1);
  }, OPTIONS);

  virtualTest(`after a restore, a repeat by key gets a job that shows ${shown}`, async (rig) => {
    await loseInRestore(rig, () => byKey(rig, body));
    assertOneCharge(rig.sume, "k", (await byKey(rig, body)).json);
  }, OPTIONS);

  virtualTest(
    `after a restore, a repeat with no key gets a job that shows ${shown}`,
    async (rig) => {
      await loseInRestore(rig, () => byContent(rig, body));
      const { json, text } = await byContent(rig, body);
      assert.deepEqual(rig.sume.charges().map(({ jobId }) => jobId), [json.data?.job.id], text);
    },
    OPTIONS,
  );

  virtualTest(
    `after a restore, a repeat under a random key does not pay beside a job that shows ${shown}`,
    async (rig) => {
      await loseInRestore(rig, () => byContent(rig, body, "first"));
      const answer = await byContent(rig, body, "second");
      assert.deepEqual(await paidKeys(rig), ["first"]);
      assertPossibleRepeat(answer);
      const named = await byContent(rig, body, answer.json.error.details.key);
      assertOneCharge(rig.sume, "first", named.json.data);
    },
    OPTIONS,
  );
}

const NO_PROMPT = { model: "clip", image_url: IMAGE };

virtualTest("a look-up that cannot tell whose a job is pays for no other", async (rig) => {
  rig.sume.addFaults(UNSEEN_JOB);
  await byKey(rig, NO_PROMPT);
  // A repeat asks Sume, whose replay shows that the job is this request's.
  assertOneCharge(rig.sume, "k", (await byKey(rig, NO_PROMPT)).json);
}, OPTIONS);

virtualTest(
  "long after a restore, a repeat that cannot be told from its key's job is not sent",
  async (rig) => {
    await loseInRestore(rig, () => byKey(rig, NO_PROMPT), 25 * HOUR);
    const answer = await byKey(rig, NO_PROMPT);
    assert.deepEqual(await paidKeys(rig), ["k"]);
    assertPossibleRepeat(answer);
  },
  OPTIONS,
);

virtualTest("after a restore, a call with another prompt is another order", async (rig) => {
  const body = REWRITTEN["the model that Sume chose"];
  await loseInRestore(rig, () => byContent(rig, body, "first"));
  await byContent(rig, { ...body, prompt: "A boat" }, "second");
  assert.deepEqual(await paidKeys(rig), ["first", "second"]);
}, OPTIONS);
