import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import {
  API_KEY,
  assert,
  assertOneCharge,
  BODY,
  type Json,
  PAID_PATH,
  startRig,
  until,
} from "../support/mod.ts";

const TOKEN = "a-token-that-sume-does-not-know";
const PYTHON_CLIENT = fileURLToPath(new URL("requests_client.py", import.meta.url));

async function run(program: string, args: string[]): Promise<string> {
  let output: Deno.CommandOutput;
  try {
    const signal = AbortSignal.timeout(90_000);
    output = await new Deno.Command(program, { args, signal }).output();
  } catch (cause) {
    throw new Error(`This test needs ${program} on PATH`, { cause });
  }
  assert(output.success, `${program} failed:\n${new TextDecoder().decode(output.stderr)}`);
  return new TextDecoder().decode(output.stdout);
}

async function curl(url: string, ...args: string[]): Promise<Json> {
  const retry = ["--retry", "8", "--retry-all-errors", "--fail", "--silent", "--show-error"];
  const common = ["--disable", "--noproxy", "*", ...retry, "--header", `x-api-key: ${TOKEN}`];
  return JSON.parse(await run("curl", [...common, ...args, url])).data;
}

/** Each submits, follows `status_url` until the job ends, and returns what `result_url` gives. */
const CLIENTS: Record<string, (url: string, key: string) => Promise<Json>> = {
  async "curl --retry"(url, key) {
    const headers = ["-H", `idempotency-key: ${key}`, "-H", "content-type: application/json"];
    let status = await curl(url, ...headers, "--data", JSON.stringify(BODY));
    do {
      await sleep(status.next_poll_after_seconds * 1000);
      status = await curl(status.status_url);
    } while (!status.terminal);
    return await curl(status.result_url);
  },
  async "requests under urllib3.Retry"(url, key) {
    return JSON.parse(await run("python3", [PYTHON_CLIENT, url, TOKEN, key]));
  },
};

for (const [name, client] of Object.entries(CLIENTS)) {
  Deno.test(`${name} runs a whole job for one charge`, async (t) => {
    // Sume refuses the token, so a client that is led past the sidecar fails. The short wait
    // leaves some of the retrying to the client.
    await using rig = await startRig({
      keepPorts: true,
      env: { ONCE_TOKEN: TOKEN, ONCE_WAIT: "1s" },
      sume: { jobMs: 300, apiKeys: [API_KEY] },
    });
    const { sume, sidecar } = rig;
    async function runJob(key: string) {
      const { job_id, result } = await client(sidecar.url + PAID_PATH, key);
      assertOneCharge(sume, key, { jobId: job_id });
      assert.equal(result.artifacts.length, 1);
      return sume.sends({ key });
    }

    await t.step("with nothing in its way, twice", async () => {
      for (const _ of [1, 2]) assert.equal((await runJob("plain")).length, 1);
    });

    await t.step("through a lost answer", async () => {
      sume.addFaults({ kind: "reset", when: "after" });
      assert.equal((await runJob("lost")).length, 2);
    });

    await t.step("through an answer that comes after the wait", async () => {
      sume.addFaults({ kind: "delay", when: "after", ms: 1500 });
      assert.equal((await runJob("slow")).length, 1);
    });

    await t.step("through a 429 that outlasts the wait", async () => {
      sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 2 });
      const [refused, accepted] = await runJob("limited");
      assert(accepted.at - refused.at >= 2000);
    });

    await t.step("through a SIGKILL of the sidecar just after the charge", async () => {
      sume.addFaults({ kind: "hold", when: "after" });
      const restart = until(() => sume.held).then(() => sidecar.restart());
      const [sends] = await Promise.all([runJob("killed"), restart]);
      assert.equal(sends.length, 2);
    });
  });
}
