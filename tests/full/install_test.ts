// Needs git and tar, and tests what has been committed.
import { dirname } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, Run, tempFolder } from "../cli/run_cli.ts";
import { assert, assertOneCharge, BODY, call, PAID_PATH, startSimulator } from "../support/mod.ts";

/** An install may have packages to download. */
const STEP_MS = 180_000;

async function must(cwd: string, ...command: string[]): Promise<void> {
  await using run = new Run(command, { cwd });
  assert.equal((await run.ended(STEP_MS)).code, 0, `${command.join(" ")}: ${run.stderr}`);
}

const SOURCES: Record<string, (checkout: string) => Promise<void>> = {
  "a clone": (checkout) => must(checkout, "git", "clone", pathToFileURL(ROOT).href, "."),
  "a git archive": async (checkout) => {
    await must(ROOT, "git", "archive", "--output", `${checkout}/package.tar`, "HEAD");
    await must(checkout, "tar", "-xf", "package.tar");
  },
};

for (const [source, fetchInto] of Object.entries(SOURCES)) {
  Deno.test(`the documented install from ${source} runs the demo and the server elsewhere`, async () => {
    using checkout = tempFolder();
    using root = tempFolder();
    using elsewhere = tempFolder();
    await fetchInto(checkout.path);
    const docs = Deno.readTextFileSync(`${checkout.path}/docs/cli.md`);
    const args = /^deno install (.*)$/m.exec(docs)![1].split(" ");
    await must(checkout.path, Deno.execPath(), "install", "--root", root.path, ...args);

    const command = `${root.path}/bin/sume-once`;
    const env = { PATH: `${dirname(Deno.execPath())}:${Deno.env.get("PATH")}` };
    const start = (...args: string[]) => new Run([command, ...args], { cwd: elsewhere.path, env });

    await using demo = start("demo", "--port", "0");
    const [, dashboard] = await demo.printed(/Dashboard: +(\S+)\n/);
    assert.match((await call(dashboard)).headers.get("content-type")!, /html/);
    assert.equal((await demo.interrupt().ended()).code, 0);

    await using sume = await startSimulator();
    Deno.writeTextFileSync(
      `${elsewhere.path}/.env`,
      `SUME_API_KEY=any\nONCE_PORT=0\nONCE_UPSTREAM_URL=${sume.url}\n`,
    );
    await using server = start("start");
    const [, url] = await server.printed(/"url":"([^"]+)"/);
    const batch = JSON.stringify({ key: "order-1", path: PAID_PATH, body: BODY });
    Deno.writeTextFileSync(`${elsewhere.path}/batch.jsonl`, batch);
    await using submit = start("submit", "batch.jsonl", "--url", url);
    assert.equal((await submit.ended()).code, 0, submit.stderr);
    const { json } = await call(`${url}/submits/order-1?until=settled`);
    assertOneCharge(sume, "order-1", json);
    assert.equal((await server.interrupt().ended()).code, 0);
    assert(Deno.statSync(`${elsewhere.path}/data/once.db`).isFile);
  });
}
