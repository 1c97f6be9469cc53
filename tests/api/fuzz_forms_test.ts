// Ordinary input as editors and other systems save it.
import { Buffer } from "node:buffer";
import { writeFile } from "node:fs/promises";
import {
  assert,
  assertOneCharge,
  PAID_PATH,
  Sidecar,
  startRig,
  startSimulator,
} from "../support/mod.ts";

const FORMS: Record<string, (text: string) => string> = {
  "a BOM": (text) => `\uFEFF${text}`,
  "CRLF": (text) => text.replaceAll("\n", "\r\n"),
  "blank lines": (text) => `\n${text.replaceAll("\n", "\n \t\n")}\n\n`,
  "tabs and spaces at the ends of lines": (text) => text.replaceAll("\n", " \t\n\t"),
};
const everyForm = (text: string) =>
  Object.values(FORMS).reduceRight((text, form) => form(text), text);

Deno.test("a request is the same however its file was saved", async () => {
  await using rig = await startRig();
  const { sume, sidecar } = rig;
  const body = { prompt: "凧 طائرة ورقية Змей 🪁" };
  const run = { tenant: "株式会社", order: 77, format: "promo", version: "v3" };
  const envelope = JSON.stringify({ path: PAID_PATH, run, body }, null, 2);
  const first = await sidecar.submit(everyForm(envelope));
  const key = "%E6%A0%AA%E5%BC%8F%E4%BC%9A%E7%A4%BE:77:promo:v3";
  assertOneCharge(sume, key, first.json);
  assert.deepEqual(first.json.receipt.data.job.input, body);

  const escaped = (text: string) =>
    text.replace(/[^\n -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`);
  const quoted = (text: string) => text.replace("77", '"77"');
  for (const [name, form] of Object.entries({ ...FORMS, escaped, quoted })) {
    assert.equal((await sidecar.submit(form(envelope))).json.replayed, true, name);
    const proxied = await sidecar.ask("proxy", key, { body: form(JSON.stringify(body, null, 2)) });
    assert.equal(proxied.replayed, true, name);
  }
  assert.equal(sume.sends({ paid: true }).length, 1);
});

Deno.test(".env gives the same settings however it was saved", async (t) => {
  await using sume = await startSimulator({ apiKeys: ["key#1"] });
  const lines = [
    'SUME_API_KEY="key#1"',
    "# Настройки, it's 設定",
    "export ONCE_TOKEN = 'a-longer-tok=en'",
    "ONCE_KV=данные/凧 store.db # the store",
    "ONCE_EVENTS_URL=",
  ].join("\n");
  const start = async (content: string | Uint8Array, stack: AsyncDisposableStack) => {
    const sidecar = stack.use(
      new Sidecar(sume.url, { env: { SUME_API_KEY: undefined, ONCE_KV: undefined } }),
    );
    await writeFile(`${sidecar.directory}/.env`, content);
    return sidecar;
  };

  for (
    const [name, form] of Object.entries({
      "plain lines": (text: string) => text,
      "a BOM, CRLF, blank lines and stray spaces": everyForm,
    })
  ) {
    await t.step(name, async () => {
      await using stack = new AsyncDisposableStack();
      const sidecar = await (await start(form(lines), stack)).start();
      assert.equal((await sidecar.ask("proxy", name)).status, 401);
      assertOneCharge(
        sume,
        name,
        await sidecar.ask("proxy", name, { headers: { "x-api-key": "a-longer-tok=en" } }),
      );
      assert(Deno.statSync(`${sidecar.directory}/данные/凧 store.db`).isFile);
    });
  }

  await t.step("UTF-16 is refused by name", async () => {
    await using stack = new AsyncDisposableStack();
    const sidecar = await start(Buffer.from(`\uFEFF${lines}`, "utf16le"), stack);
    const { code, output } = await sidecar.startAndExit();
    assert.equal(code, 1);
    assert.match(output, /\.env is not UTF-8/);
  });
});
