import { createHash } from "node:crypto";
import { fileURLToPath } from "node:url";
import { assert, startRig, until } from "../support/mod.ts";

const CONSUMER = fileURLToPath(new URL("queue_consumer.ts", import.meta.url));
const PROMPTS = ["A kite", "A beach", "A kite"];

const keyOf = (id: string, item: number) =>
  `gen-${createHash("sha256").update(`${id}|${item}`).digest("hex").slice(0, 16)}`;

Deno.test("an at-least-once queue consumer pays once for each item", async (t) => {
  await using rig = await startRig({ keepPorts: true });
  await using consumers = new AsyncDisposableStack();
  const { sume, sidecar } = rig;

  async function deliver(id: string, prompts = PROMPTS) {
    const consumer = consumers.use(
      new Deno.Command(Deno.execPath(), {
        args: ["run", "--no-config", "--allow-net=127.0.0.1", CONSUMER, sidecar.url],
        env: { NO_COLOR: "1", NO_PROXY: "127.0.0.1" },
        stdin: "piped",
        stdout: "piped",
        stderr: "piped",
      }).spawn(),
    );
    await new Response(JSON.stringify({ id, prompts })).body!.pipeTo(consumer.stdin);
    return consumer;
  }
  async function assertAcknowledged(id: string, consumer: Deno.ChildProcess) {
    const { code, stdout, stderr } = await consumer.output();
    assert.equal(code, 0, new TextDecoder().decode(stderr));
    assert.deepEqual(
      PROMPTS.map((_, item) => sume.charges(keyOf(id, item)).map(({ jobId }) => jobId)),
      JSON.parse(new TextDecoder().decode(stdout)).map((jobId: string) => [jobId]),
    );
  }
  /** Delivers a message, and returns once its second item is charged and not yet answered. */
  async function deliverUntilCharged(id: string) {
    sume.addFaults({ kind: "hold", when: "after", key: keyOf(id, 1) });
    const consumer = await deliver(id);
    await until(() => sume.held);
    return consumer;
  }

  await t.step("when the consumer is killed in mid-message", async () => {
    const consumer = await deliverUntilCharged("consumer");
    consumer.kill("SIGKILL");
    await consumer.output();
    sume.release();
    await assertAcknowledged("consumer", await deliver("consumer"));
  });

  await t.step("when the sidecar is killed in mid-message", async () => {
    const consumer = await deliverUntilCharged("sidecar");
    await sidecar.restart();
    sume.release();
    await assertAcknowledged("sidecar", consumer);
  });

  await t.step("when both are killed, and two consumers then get the message", async () => {
    const consumer = await deliverUntilCharged("both");
    consumer.kill("SIGKILL");
    await Promise.all([consumer.output(), sidecar.kill()]);
    sume.release();
    const pair = [await deliver("both"), await deliver("both")];
    await sidecar.start();
    for (const each of pair) await assertAcknowledged("both", each);
  });

  await t.step("when a message is replayed after Sume has forgotten its keys", async () => {
    sume.forgetKeys();
    const sent = sume.sends({ method: "POST" }).length;
    await assertAcknowledged("consumer", await deliver("consumer"));
    assert.equal(sume.sends({ method: "POST" }).length, sent);
  });

  await t.step("and an edited message is a loud conflict, not a charge", async () => {
    const { code, stderr } = await (await deliver("sidecar", PROMPTS.with(1, "A pier"))).output();
    assert.notEqual(code, 0);
    assert.match(
      new TextDecoder().decode(stderr),
      /idempotency_conflict.*"differences":\["prompt"/,
    );
    assert.equal(sume.charges().length, 3 * PROMPTS.length);
  });
});
