// Makes docs/dashboard.png from an hour of simulated traffic: deno run -A tests/dashboard/screenshot.ts
import { fileURLToPath } from "node:url";
import { PAID_PATH } from "../support/mod.ts";
import { EVENTS_URL, MINUTE, SECOND, VirtualRig } from "../support/virtual_rig.ts";
import { launch } from "./chromium.ts";

const TENANTS = ["acme", "globex", "müller", "acme", "initech"];
const FILES = ["/", "/dashboard/style.css", "/dashboard/icon.svg"];

async function busyHour(rig: VirtualRig) {
  const { sume, clock } = rig;
  let next = 4100;
  const order = (tenant = TENANTS[next % TENANTS.length]) => {
    const run = { tenant, order: `order-${next++}`, format: "product-promo", version: "v3" };
    const envelope = {
      run,
      path: PAID_PATH,
      body: { prompt: `A slow pan across product ${next}` },
    };
    const key = `${encodeURIComponent(tenant)}:${run.order}:product-promo:v3`;
    return { key, send: (headers = {}) => rig.call("/submits", envelope, headers) };
  };
  for (let minute = 0; minute < 59; minute++) {
    const end = rig.now + MINUTE;
    if (minute % 17 === 5) sume.addFaults({ kind: "error", code: "rate_limited", retryAfter: 1 });
    for (let count = 0; count < 9 + 5 * Math.cos(minute / 6) + minute % 3; count++) {
      const { send } = order();
      const { json } = await send();
      if (next % 7 === 0 || minute === 22) await send();
      if (next % 131 === 0) sume.finishJob(json.job.id, "failed");
    }
    if (minute === 46) {
      const { key, send } = order("acme");
      sume.addFaults(
        { kind: "reset", when: "before", key },
        { kind: "error", code: "invalid_request", key },
      );
      await send({ prefer: "respond-async" });
    }
    await clock.sleep(end - rig.now);
  }
  sume.configure({ balanceUsd: 0 });
  await order("müller").send();
  for (let count = 0; count < 12; count++) await order().send({ prefer: "respond-async" });
  await clock.sleep(20 * SECOND);
}

/** Plays the story, and returns what the sidecar then answers for each of `paths`. */
async function answersAfterBusyHour(paths: string[]) {
  using kv = await Deno.openKv(":memory:");
  const env = { ONCE_EVENTS_URL: EVENTS_URL, ONCE_EVENTS_SECRET: "events-secret" };
  const rig = new VirtualRig(kv, env, { jobMs: 40_000, pollSeconds: 20, balanceUsd: 5000 });
  const answers = new Map<string, { body: string; contentType: string }>();
  const story = async () => {
    await rig.restart();
    await busyHour(rig);
    for (const path of paths) {
      const { text, headers } = await rig.call(path);
      answers.set(path, { body: text, contentType: headers.get("content-type")! });
    }
  };
  await rig.clock.run(story().finally(() => rig.stop()));
  return answers;
}

const answers = await answersAfterBusyHour(FILES);
await using browser = await launch();
const page = await browser.newPage({ viewport: { width: 1100, height: 800 } });
await page.route("**", (route) => {
  const answer = answers.get(new URL(route.request().url()).pathname);
  return answer ? route.fulfill(answer) : route.abort();
});
await page.goto("http://127.0.0.1:3/");
const { y, height } = (await page.locator(".pair").boundingBox())!;
await page.screenshot({
  path: fileURLToPath(new URL("../../docs/dashboard.png", import.meta.url)),
  fullPage: true,
  clip: { x: 0, y: 0, width: 1100, height: y + height + 20 },
});
