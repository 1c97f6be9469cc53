import { callTool } from "../api/mcp_call.ts";
import { assert } from "../support/mod.ts";
import { startCluster } from "./replicas_cluster.ts";

const PATH = "/v1/video-router/generate";

Deno.test("tokens and matching by content, across replicas", async (t) => {
  await using cluster = await startCluster(3, { env: { ONCE_TOKEN: "the-owners-own-token" } });
  const { sume, sidecars } = cluster;
  const body = { name: "An agent", role: "submit", tenant: "acme" };
  const { id, token } = (await sidecars[0].call("/tokens", { body })).json;
  const headers = { "x-api-key": token };
  const statuses = () =>
    Promise.all(sidecars.map(async (each) => (await each.call("/submits", { headers })).status));

  await t.step("a new token works everywhere", async () => {
    assert.deepEqual(await statuses(), [200, 200, 200]);
  });

  await t.step("equal calls that arrive together, by both doors, make one job", async () => {
    for (let round = 0; round < 20; round++) {
      const body = { model: "video-1.0", prompt: `Round ${round}` };
      const jobIds = await Promise.all(sidecars.flatMap((sidecar) => [
        sidecar.call(`/by-content${PATH}`, {
          body,
          headers: { ...headers, "idempotency-key": crypto.randomUUID() },
        }).then(({ json, text }) => json.data?.job.id ?? text),
        callTool(sidecar, "generate", { path: PATH, body, max_spend_usd: 1 }, { token })
          .then(({ value, text }) => value?.job_id ?? text),
      ]));
      assert.deepEqual([...new Set(jobIds)], sume.charges().slice(round).map(({ jobId }) => jobId));
    }
  });

  await t.step("a token that one replica revokes is refused by all", async () => {
    // The answer comes one second after the revocation is stored.
    assert.equal((await sidecars[1].call(`/tokens/${id}`, { method: "DELETE" })).status, 200);
    assert.deepEqual(await statuses(), [401, 401, 401]);
  });
});
