// Needs git, npm and denokv, and tests what has been committed.
import { Buffer } from "node:buffer";
import { rmSync } from "node:fs";
import { pathToFileURL } from "node:url";
import manifest from "../../deno.json" with { type: "json" };
import { META } from "../../src/store/meta.ts";
import { namesIn, ROOT, Run, tempFolder } from "../cli/run_cli.ts";
import { fixturePath } from "../fixtures/stored_data.ts";
import {
  assert,
  assertOneCharge,
  call,
  PAID_PATH,
  Receiver,
  startSimulator,
  until,
} from "../support/mod.ts";
import { Denokv, KV_TOKEN } from "./replicas_denokv.ts";
import { mustRun } from "./run_program.ts";

/** The first start from the sources has packages to download. */
const FIRST_START_MS = 180_000;
const TEMPLATE = { path: PAID_PATH, key: "order-{{Id}}", body: { prompt: "{{Prompt}}" } };

interface Way {
  /** What to give `npm install -g`. */
  prepare(clone: string): Promise<string>;
  startsOffline: boolean;
}

const WAYS: Record<string, Way> = {
  "a clone": {
    prepare: (clone) => Promise.resolve(`git+${pathToFileURL(clone).href}`),
    startsOffline: false,
  },
  "the built package": {
    async prepare(clone) {
      // A source archive has no history, and must build too.
      rmSync(`${clone}/.git`, { recursive: true });
      await mustRun([Deno.execPath(), "task", "build"], { cwd: clone });
      assert.deepEqual(namesIn(`${clone}/dist`), [`sume-once-${manifest.version}.tgz`]);
      return `${clone}/dist/sume-once-${manifest.version}.tgz`;
    },
    startsOffline: true,
  },
};

for (const [name, { prepare, startsOffline }] of Object.entries(WAYS)) {
  Deno.test(`installed from ${name}, with the checkout gone and no Deno on the PATH`, async (t) => {
    using temp = tempFolder();
    const [clone, prefix, cwd, tools, cache] = ["clone", "prefix", "a project", "tools", "cache"]
      .map((name) => `${temp.path}/${name}`);
    await mustRun(["git", "clone", "--quiet", pathToFileURL(ROOT).href, clone]);
    await mustRun(["npm", "install", "--global", "--prefix", prefix, await prepare(clone)]);
    rmSync(clone, { recursive: true });

    [cwd, tools].forEach((folder) => Deno.mkdirSync(folder));
    for (const tool of ["dirname", "readlink"]) {
      await mustRun(["sh", "-c", `ln -s "$(command -v ${tool})" .`], { cwd: tools });
    }
    // The folder belongs to another project, whose manifests are none of the command's business.
    Deno.writeTextFileSync(`${cwd}/deno.json`, "{broken");
    Deno.writeTextFileSync(`${cwd}/package.json`, '{"dependencies": {"hono": "1"}}');
    const env: Record<string, string> = { PATH: tools, DENO_DIR: cache };
    const start = (...args: string[]) =>
      new Run([`${prefix}/bin/sume-once`, ...args], { cwd, env });
    const succeed = async (...args: string[]) => {
      await using run = start(...args);
      assert.equal((await run.ended(FIRST_START_MS)).code, 0, run.stderr);
      return run.stdout;
    };

    await t.step("it knows its version", async () => {
      assert.equal(await succeed("--version"), `${manifest.version}\n`);
    });

    await t.step("the demo runs, and stops on Ctrl-C", async () => {
      await using demo = start("demo", "--port", "0");
      const [, dashboard] = await demo.printed(/Dashboard: +(\S+)\n/);
      assert.match((await call(dashboard)).headers.get("content-type")!, /html/);
      assert.equal((await demo.interrupt().ended()).code, 0);
    });

    await using sume = await startSimulator();
    Deno.writeTextFileSync(
      `${cwd}/.env`,
      `SUME_API_KEY=any\nONCE_PORT=0\nONCE_UPSTREAM_URL=${sume.url}\n`,
    );
    await using server = start("start");
    const [, url] = await server.printed(/"url":"([^"]+)"/);

    await t.step("a sheet is charged once, however often it is submitted", async () => {
      Deno.writeTextFileSync(`${cwd}/promo.json`, JSON.stringify(TEMPLATE));
      Deno.writeFileSync(`${cwd}/orders.csv`, Buffer.from("Id;Prompt\n1;A café\n", "latin1"));
      const submit = ["submit", "orders.csv", "--template", "promo.json", "--url", url];
      await succeed(...submit);
      await succeed(...submit, "--wait", "--out", "results.csv");
      assert.match(Deno.readTextFileSync(`${cwd}/results.csv`), /1;A café;accepted;.*;completed;/);
      assertOneCharge(sume, "order-1", (await call(`${url}/submits/order-1?until=settled`)).json);
    });

    await t.step("the parts that are loaded late are there", async () => {
      for (const path of ["/", "/openapi.json", "/metrics"]) {
        assert.equal((await call(url + path)).status, 200, path);
      }
      const tools = await call(`${url}/mcp`, {
        headers: { accept: "application/json, text/event-stream" },
        body: { jsonrpc: "2.0", id: 1, method: "tools/list" },
      });
      assert.match(tools.text, /"name":"generate"/);
      await succeed("backup", "backup.db");
    });

    await t.step("SIGTERM lets a send that is under way finish", async () => {
      sume.addFaults({ kind: "delay", ms: 500, key: "slow" });
      const answer = call(`${url}/submits`, { body: { key: "slow", path: PAID_PATH, body: {} } });
      await until(() => sume.sends({ key: "slow" }).length > 0);
      assert.equal((await server.interrupt("SIGTERM").ended()).code, 0);
      assertOneCharge(sume, "slow", (await answer).json);
    });

    const serve = async (use: (url: string) => Promise<void>) => {
      await using server = start("start");
      await use((await server.printed(/"url":"([^"]+)"/))[1]);
      assert.equal((await server.interrupt("SIGTERM").ended()).code, 0);
    };

    await t.step(
      "a store is compacted, moved to denokv, and served from there with traces",
      async () => {
        await using denokv = await new Denokv().start();
        await using collector = new Receiver();
        env.DENO_KV_ACCESS_TOKEN = KV_TOKEN;
        await succeed("compact");
        await succeed("move", denokv.url);
        Object.assign(env, {
          ONCE_KV: denokv.url,
          OTEL_DENO: "true",
          OTEL_EXPORTER_OTLP_ENDPOINT: new URL(collector.url).origin,
        });
        await serve(async (url) =>
          assertOneCharge(sume, "slow", (await call(`${url}/submits/slow`)).json)
        );
      },
    );

    await t.step("a store of the first format is migrated", async () => {
      Deno.copyFileSync(fixturePath(1, "once.db"), `${cwd}/old.db`);
      // A store belongs to the upstream that it was made for.
      {
        using old = await Deno.openKv(`${cwd}/old.db`);
        const meta = JSON.parse((await old.get<string>(META)).value!);
        await old.set(META, JSON.stringify({ ...meta, upstream: sume.url }));
      }
      Object.assign(env, { ONCE_KV: "old.db", OTEL_DENO: "false" });
      await serve(async (url) =>
        assert.equal((await call(`${url}/submits/attempts`)).json.attempt, 2)
      );
    });

    await t.step(
      `it ${startsOffline ? "has downloaded nothing" : "kept its downloads apart"}`,
      () => {
        const downloads = namesIn(`${cache}/npm`);
        assert.equal(downloads.length === 0, startsOffline, downloads.join());
        assert.deepEqual(namesIn(cwd).filter((name) => /deno.lock|node_modules/.test(name)), []);
      },
    );
  });
}
