import * as v from "valibot";
import * as answers from "../../src/api/answers.ts";
import * as spendAnswers from "../../src/api/rest/spend_answers.ts";
import { allRoutes } from "../../src/api/routes.ts";
import { WEBHOOK_PATH } from "../../src/api/webhooks/webhook_app.ts";
import {
  type Answer,
  assert,
  type Json,
  Receiver,
  startRig,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";

/** The main port's routes, as OpenAPI writes them. Declaring routes needs no working app. */
function servedRoutes(): string[] {
  const app: Json = new Proxy(() => {}, { get: () => app, apply: () => app });
  return allRoutes(app).map(({ method, path }) =>
    `${method.toLowerCase()} ${path.replace(/:(\w+)/g, "{$1}").replace("*", "{path}")}`
  );
}

/** Parsing drops fields that the schema lacks, so an undocumented field fails too. */
function assertFits(described: Json, value: Json): void {
  const { schema: given } = described.content["application/json"];
  const schema = v.union(
    (given.anyOf ?? [given]).map(({ $ref }: Json) =>
      Object.values<Json>({ ...answers, ...spendAnswers })
        .find((schema) => $ref.endsWith(`/${v.getTitle(schema)}`))
    ),
  );
  assert.deepEqual(v.parse(schema, value), value);
}

Deno.test("the OpenAPI document", async (t) => {
  await using app = new Receiver();
  await using rig = await startRig({
    sume: { jobMs: null },
    env: {
      ONCE_TOKEN: "a-token-for-tests",
      ONCE_EVENTS_URL: app.url,
      SUME_WEBHOOK_SECRET: WEBHOOK_SECRET,
    },
  });
  const { sume, sidecar } = rig;
  const { json: document } = await sidecar.call("/openapi.json");
  const fits = async (route: string, status: number, pending: Promise<Answer>): Promise<Json> => {
    const [method, path] = route.split(" ");
    const { responses } = document.paths[path][method];
    const answer = await pending;
    assert.equal(answer.status, status, answer.text);
    assertFits(responses[status] ?? responses.default, answer.json);
    return answer.json;
  };
  const handOver = { headers: { prefer: "respond-async" } };

  await t.step("lists exactly the routes that are served", () => {
    const documented = Object.entries<Json>(document.paths).flatMap(([path, item]) =>
      Object.keys(item).filter((name) => item[name].responses).map((name) => `${name} ${path}`)
    );
    assert.deepEqual(documented.sort(), [...servedRoutes(), `post ${WEBHOOK_PATH}`].sort());
  });

  await t.step("explains every request field and parameter", () => {
    const { SubmitRequest, ResolveRequest } = document.components.schemas;
    const { parameters } = document.paths["/submits"].get;
    const fields = [SubmitRequest.properties, ResolveRequest.properties, parameters];
    for (const field of fields.flatMap(Object.values)) {
      assert(field.description, JSON.stringify(field));
    }
  });

  await t.step(
    "has an example that is accepted, and describes the life of its submit",
    async () => {
      const { example } = document.paths["/submits"].post.requestBody.content["application/json"];
      const { key, job } = await fits("post /submits", 200, sidecar.submit(example));
      await fits("post /submits", 409, sidecar.submit({ key, body: {} }));
      const finished = () =>
        fits("get /submits/{key}", 200, sidecar.call(`/submits/${key}?until=finished`));
      sume.finishJob(job.id, "failed");
      assert((await finished()).job.error);
      const second = await fits("post /submits", 200, sidecar.submit({ key, attempt: 2 }));
      sume.finishJob(second.job.id);
      assert((await finished()).job.artifacts);
      const webhook = sidecar.webhook({ event: "job.completed", job_id: second.job.id });
      await fits(`post ${WEBHOOK_PATH}`, 200, webhook);
    },
  );

  await t.step("describes parking, refusals, pauses and withdrawals", async () => {
    sume.addFaults(
      { kind: "reset", key: "parked" },
      { kind: "error", code: "invalid_request", key: "parked" },
    );
    await fits("post /submits", 202, sidecar.submit({ key: "parked" }, handOver));
    await sidecar.untilState("parked", "parked");
    sume.configure({ balanceUsd: 0 });
    await fits("post /submits", 402, sidecar.submit({ key: "rejected" }));
    await fits("post /submits", 202, sidecar.submit({ key: "held" }, handOver));
    assert.equal((await fits("get /submits", 200, sidecar.call("/submits"))).submits.length, 4);
    assert.equal((await fits("get /pauses", 200, sidecar.call("/pauses"))).pauses.length, 1);
    const withdrawn = sidecar.call("/submits/held/withdraw", { method: "POST" });
    await fits("post /submits/{key}/withdraw", 200, withdrawn);
    const resolved = sidecar.call("/submits/parked/resolve", { body: { abandon: true } });
    await fits("post /submits/{key}/resolve", 200, resolved);
  });

  await t.step("describes the events", async () => {
    await until(() => app.taken.length >= 3);
    for (const { json } of app.taken) assertFits(document.webhooks.event.post.requestBody, json);
  });
});
