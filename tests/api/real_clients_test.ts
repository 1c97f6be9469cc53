// What real clients, and the proxies in front of the sidecar, do to a call on its way.
import { once } from "node:events";
import { request } from "node:http";
import { singleValue } from "../../src/api/single_value.ts";
import {
  assert,
  BODY,
  DOORS,
  type Json,
  PAID_PATH,
  Receiver,
  Sidecar,
  startRig,
} from "../support/mod.ts";

const keyed = (key: string, more = {}) => ({
  body: BODY,
  headers: { "idempotency-key": key, ...more },
});

Deno.test("a header that is repeated has one value or none", () => {
  for (
    const [header, value] of [
      ["a, a", "a"],
      ["a,a,a", "a"],
      ['"a", a', "a"],
      ['"a","a"', "a"],
      ["a,b", "a,b"],
      ["Smith, order 7", "Smith, order 7"],
      ["order 7, order 7", "order 7"],
      ["a,b, a,b", "a,b"],
      ['"a, b"', "a, b"],
      ['"a, a"', "a, a"],
      ['"a \\"b\\""', 'a "b"'],
      ['"a" b', '"a" b'],
    ]
  ) assert.equal(singleValue("Name", header), value, header);
  for (const header of ["a, b", '"a","b"', "a, a, b", ", a"]) {
    assert.throws(() => singleValue("Name", header), /Name is given more than once/, header);
  }
});

Deno.test("calls as clients and proxies make them", async (t) => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;

  await t.step(
    "an unknown query is refused on every route of ours, and nothing is sent",
    async () => {
      const { paths } = (await sidecar.call("/openapi.json")).json;
      // Monitors may add a query, and these routes neither act nor pick among data.
      const polled = ["/healthz", "/readyz", "/metrics"];
      for (const path of polled) assert.equal((await sidecar.call(`${path}?t=1`)).status, 200);
      const ours = Object.entries<Json>(paths)
        .filter(([path, item]) =>
          !path.endsWith("{path}") && !item.servers && !polled.includes(path)
        );
      assert(ours.length >= 10);
      for (const [template, item] of ours) {
        for (const [method, { parameters }] of Object.entries<Json>(item)) {
          const path = template.replace(
            /\{(\w+)\}/g,
            (_, name) =>
              parameters.find((parameter: Json) => parameter.name === name).schema.enum?.[0] ?? "x",
          );
          const body = method === "get" ? undefined : { path: PAID_PATH, key: "x", body: BODY };
          for (const query of ["try_only=true", "try_only"]) {
            const { status, json } = await sidecar.call(`${path}?${query}`, {
              method: method.toUpperCase(),
              body,
            });
            assert.deepEqual([status, json.error.details.field], [400, "try_only"], template);
          }
        }
      }
      const dry = await sidecar.call("/submits?dry_run=true", {
        body: { path: PAID_PATH, key: "x", body: BODY },
      });
      assert.equal(dry.status, 400);
      for (
        const [path, more] of [["?dry_run=true", {}], ["", { "once-max-spend": "0.01" }]] as const
      ) {
        assert.equal((await sidecar.call(PAID_PATH + path, keyed("x", more))).status, 400);
      }
      assert.deepEqual(sume.charges("x"), []);
    },
  );

  await t.step("a route that takes no body refuses one", async () => {
    const { status, json } = await sidecar.call("/submits/x/withdraw", { body: { dry_run: true } });
    assert.deepEqual([status, json.error.details.field], [400, "dry_run"]);
  });

  await t.step("a key that is sent twice is one key, and two keys are refused", async () => {
    for (const key of ["order-7, order-7", "order-7,order-7", "order-7"]) {
      assert.equal((await sidecar.call(PAID_PATH, keyed(key))).status, 202);
      const envelope = { ...keyed(key), body: { path: PAID_PATH, body: BODY } };
      assert.equal((await sidecar.call("/submits", envelope)).json.key, "order-7");
    }
    assert.equal((await sidecar.call(PAID_PATH, keyed("order-7, order-8"))).status, 400);
    const onTwoLines = async (keys: string[]) => {
      const headers = { "idempotency-key": keys };
      const sent = request(sidecar.url + PAID_PATH, { method: "POST", headers, agent: false });
      const [response] = await once(sent.end(JSON.stringify(BODY)), "response");
      return response.resume().statusCode;
    };
    assert.equal(await onTwoLines(["order-7", "order-7"]), 202);
    assert.equal(await onTwoLines(["order 7", "order 8"]), 400);
    assert.deepEqual(sume.charges().map(({ key }) => key), ["order-7"]);
  });

  await t.step("a base URL works with or without /v1 and a last slash", async () => {
    const rest = PAID_PATH.slice("/v1".length);
    for (const base of ["", "/", "/v1", "/v1/", "//v1", "/v1/v1", "/v1//v1"]) {
      const { status, json } = await sidecar.call(base + rest, keyed("based"));
      assert.equal(status, 202, base);
      assert.equal((await sidecar.call(`${base}/jobs/${json.data.job.id}`)).status, 200, base);
    }
    assert.equal(sume.charges("based").length, 1);
    assert.equal((await sidecar.call("//submits/based")).status, 200);

    const unclear = await sidecar.call("/generate", keyed("unclear"));
    assert.equal(unclear.status, 404);
    assert(unclear.json.error.message.includes(`${sidecar.url}/v1,`), unclear.text);
  });

  await t.step("URLs in answers name the sidecar as the caller reached it", async () => {
    const { host } = new URL(sidecar.url);
    const cases: [Record<string, string>, string][] = [
      [{ "x-forwarded-proto": "https" }, `https://${host}`],
      [{ "x-forwarded-proto": "https, http", "x-forwarded-host": "a.test, b" }, "https://a.test"],
      [{ "x-forwarded-host": "a.test", "x-forwarded-port": "8080" }, "http://a.test:8080"],
      [{ forwarded: 'for=x;Proto=https;host="a.test:8443", proto=http' }, "https://a.test:8443"],
      [{ "x-forwarded-proto": "javascript", "x-forwarded-host": 'a"/b' }, sidecar.url],
    ];
    for (const [index, [headers, origin]] of cases.entries()) {
      const { data } = (await sidecar.call(PAID_PATH, keyed(`tls-${index}`, headers))).json;
      const path = `/v1/jobs/${data.job.id}`;
      assert.equal(data.status_url, `${origin}${path}/status`);
      const relayed = await sidecar.call(`${path}/status`, { headers });
      assert.equal(relayed.json.data.result_url, `${origin}${path}/result`);
    }
  });

  await t.step(
    "a preference that cannot be read is ignored, and answers vary by Prefer",
    async () => {
      for (const prefer of ["wait=soon", "wait", "wait=-1"]) {
        const headers = { prefer };
        for (const door of DOORS) assert((await sidecar.ask(door, "soon", { headers })).jobId);
        const answers = [
          await sidecar.call(PAID_PATH, keyed("soon", headers)),
          await sidecar.call("/submits/soon", { headers }),
          await sidecar.call("/submits/never", { headers }),
          await sidecar.call("/v1/jobs", { headers }),
        ];
        assert.deepEqual(answers.map(({ status }) => status), [202, 200, 404, 200]);
        for (const answer of answers) assert.equal(answer.headers.get("vary"), "Prefer");
      }
    },
  );

  await t.step("broken JSON is refused with its cause and position", async () => {
    for (
      const [body, problem] of [
        ['{"key": "a",}', "a trailing comma stands before the } at line 1, column 13"],
        ['{\n"body": [1,\n]}', "a trailing comma stands before the ] at line 3, column 1"],
        ["{'key': 1}", "a single quote stands where JSON needs a double quote at line 1, column 2"],
        ['{"key": "a"', "it ends too early at line 1, column 12"],
        ['{"key": None}', '"N" is not expected at line 1, column 9'],
      ]
    ) {
      for (const path of ["/submits", "/submits/x/resolve"]) {
        const { json } = await sidecar.call(path, { body });
        assert.equal(json.error.message, `request must be valid JSON: ${problem}.`);
      }
    }
  });
});

Deno.test("a POST that changes the account is relayed and never stored", async () => {
  await using upstream = new Receiver();
  await using sidecar = new Sidecar(new URL(upstream.url).origin);
  await sidecar.start();
  for (const path of ["/v1/workspaces/select", "/v1/webhooks/signing-secret/rotate"]) {
    for (const headers of [{}, { "idempotency-key": "account" }] as Record<string, string>[]) {
      assert((await sidecar.call(path, { body: {}, headers })).status < 300);
    }
    assert.equal((await sidecar.submit({ key: "account", path, body: {} })).status, 400);
  }
  assert.equal(upstream.taken.length, 4);
  assert.deepEqual((await sidecar.call("/submits")).json.submits, []);
});
