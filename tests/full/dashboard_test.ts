import fs from "node:fs";
import { delimiter, join } from "node:path";
import type { Locator } from "playwright-core";
import { HAND_OVER, park, query, rejectForFunds } from "../dashboard/story.ts";
import { assert, assertOneCharge, PAID_PATH, startRig, until } from "../support/mod.ts";

const TOKEN = "dashboard-test-token";
/** Resolves to loopback. Chromium does not trust it, so it sends `Origin` and no `Sec-Fetch-Site`. */
const PLAIN_HOST = "sidecar.test";
const MARKUP = `"'></a></title><img src=x onerror=alert(1)><script>alert(2)</script>`;

/** As it loads, Playwright looks in /proc for WSL, which Deno allows only with every permission. */
async function importPlaywright() {
  const { existsSync } = fs;
  fs.existsSync = (path) => !String(path).startsWith("/proc/") && existsSync(path);
  try {
    return await import("playwright-core");
  } finally {
    fs.existsSync = existsSync;
  }
}

async function launch() {
  const executablePath = Deno.env.get("PATH")!.split(delimiter)
    .map((directory) => join(directory, "chromium")).find(fs.existsSync);
  assert(executablePath, "This test needs chromium on PATH: apt-get install chromium");
  const { chromium } = await importPlaywright();
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      `--host-resolver-rules=MAP ${PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
    ],
  });
}

Deno.test("In Chromium, the dashboard", async (t) => {
  await using rig = await startRig({
    env: { ONCE_TOKEN: TOKEN },
    sume: { jobMs: null },
    keepPorts: true,
  });
  const { sume, sidecar } = rig;
  await using browser = await launch();
  const context = await browser.newContext({
    httpCredentials: { username: "me", password: TOKEN },
  });
  const page = await context.newPage();

  const complaints: string[] = [];
  page.on("pageerror", (error) => complaints.push(error.message));
  page.on("dialog", (dialog) => (complaints.push(dialog.message()), dialog.dismiss()));
  page.on("console", (line) => {
    if (/Content.Security.Policy/i.test(line.text())) complaints.push(line.text());
  });

  const open = (path: string) => page.goto(sidecar.url + path);
  const link = (name: string) => page.getByRole("link", { name, exact: true });
  const button = (name: string) => page.getByRole("button", { name, exact: true });
  const sees = (text: string | RegExp) => page.getByText(text).first().waitFor();
  const hasFocus = (target: Locator) => target.evaluate((node) => node.matches(":focus"));
  const tabTo = async (target: Locator) => {
    await target.waitFor();
    for (let presses = 0; !await hasFocus(target); presses++) {
      assert(presses < 60, `Tab never reaches ${target}`);
      await page.keyboard.press("Tab");
    }
  };
  const enter = async (target: Locator) => {
    await tabTo(target);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  };
  const fitsItsWidth = async () => {
    const over = await page.evaluate("document.documentElement.scrollWidth - innerWidth");
    assert.equal(over, 0, `${page.url()} scrolls sideways`);
  };

  await t.step("answers whether an order was charged, by keyboard alone", async () => {
    const run = { tenant: "شركة 東京", order: 77, format: "promo", version: "v3" };
    const { json: submit } = await sidecar.submit({ run });
    await open("/");
    await tabTo(page.getByRole("searchbox"));
    await page.keyboard.type("東京 77");
    await page.keyboard.press("Enter");
    await enter(link(submit.key));
    await sees("Charged: there is a job");
    await sees(sume.charges(submit.key)[0].jobId);
    await sees((await sidecar.show(submit.key)).sends[0].api_request_id);
  });

  await t.step("keeps hostile text as text, and within a phone's width", async () => {
    await page.setViewportSize({ width: 320, height: 640 });
    const message = `${MARKUP}\u202e ${"long".repeat(60)}`;
    const path = `${PAID_PATH}?note=${encodeURIComponent("<b>")}&amp;b=${"c".repeat(200)}`;
    const keys = [
      MARKUP,
      "./.",
      "../..",
      "a  b+c&key=d#e?%zz\\/",
      "%3Cb%3E%E2%80%AE",
      "w".repeat(255),
    ];
    for (const key of keys) {
      const body = JSON.stringify({ error: { code: "<b>code</b>", message, request_id: "<i>" } });
      sume.addFaults({ kind: "answer", status: 400, body });
      assert.equal((await sidecar.submit({ key, path })).status, 400);
      const check = async (...texts: string[]) => {
        const shown = await page.locator("main").textContent();
        for (const text of texts) assert(shown!.includes(text), `${text} is not in ${shown}`);
        assert.equal(await page.locator("main :is(img, script, b, i)").count(), 0);
        await fitsItsWidth();
      };
      await open("/");
      await check(key, message);
      await page.getByRole("searchbox").fill(key);
      await enter(button("Search"));
      assert.equal(await page.getByRole("searchbox").inputValue(), key);
      await check(key);
      await enter(page.locator("a.key").first());
      assert.equal(await page.locator("h1").textContent(), key);
      await check(message, "<b>code</b>", path);
      await enter(link("Start attempt 2…"));
      await check(key);
      await enter(button("Start attempt 2"));
      await sees("Charged: there is a job");
      assert.equal(sume.charges().length, 2 + keys.indexOf(key));
    }
    await page.setViewportSize({ width: 1100, height: 800 });
  });

  await t.step("follows the system's light or dark", async () => {
    const backgrounds = new Set();
    for (const colorScheme of ["dark", "light"] as const) {
      await page.emulateMedia({ colorScheme });
      backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"));
    }
    assert.equal(backgrounds.size, 2);
  });

  await t.step("pays once through a double click, a second tab and a reload", async () => {
    await rejectForFunds(rig, "broke");
    await open(query("submit", { key: "broke" }));
    await enter(link("Start attempt 2…"));
    await sees("This can cost money.");
    await sees("The account pause does not hold this send");
    assert.equal(sume.sends({ key: "broke:attempt-2" }).length, 0);

    const other = await context.newPage();
    await other.goto(page.url());
    sume.addFaults({ kind: "hold", when: "after", key: "broke:attempt-2" });
    const clicked = button("Start attempt 2").dblclick();
    await until(() => sume.held === 1);
    await other.getByRole("button", { name: "Start attempt 2" }).click();
    await other.getByText("There may be a job").waitFor();
    await other.close();
    sume.release();
    await clicked;
    await sees("Charged: there is a job");
    await page.reload();
    assertOneCharge(sume, "broke:attempt-2", await sidecar.show("broke"));
    assert.equal(sume.sends({ key: "broke:attempt-2" }).length, 1);
    assert.equal(sume.sends({ key: "broke:attempt-3" }).length, 0);
  });

  await t.step("adopts a parked submit's own job and no other", async () => {
    await park(rig, "adopted", "after");
    const adopt = async (jobId: string) => {
      await enter(link("Adopt a job…"));
      await tabTo(page.getByLabel("Job id", { exact: true }));
      await page.keyboard.type(` ${jobId} `);
      await enter(button("Adopt a job"));
    };
    await open("/");
    await enter(link("adopted"));
    await adopt(sume.charges()[0].jobId);
    await sees("does not carry the key adopted");
    await enter(link("Back to the submit"));
    await adopt(sume.charges("adopted")[0].jobId);
    await sees("Charged: there is a job");
    assertOneCharge(sume, "adopted", await sidecar.show("adopted"));
  });

  await t.step("sends a parked submit again only when that is confirmed", async () => {
    await park(rig, "resent", "before");
    await open(query("submit", { key: "resent" }));
    await enter(link("Send again…"));
    await enter(link("Cancel"));
    assert.equal(sume.sends({ key: "resent" }).length, 2);
    await enter(link("Send again…"));
    await enter(button("Send again"));
    await sees("Charged: there is a job");
    assertOneCharge(sume, "resent", await sidecar.show("resent"));
  });

  await t.step("abandons a parked submit, over plain HTTP under another host name", async () => {
    await park(rig, "abandoned", "before");
    const url = new URL(query("submit", { key: "abandoned" }), sidecar.url);
    url.hostname = PLAIN_HOST;
    await page.goto(url.href);
    await enter(link("Abandon…"));
    await enter(button("Abandon"));
    assert.equal((await sidecar.show("abandoned")).state, "withdrawn");
    assert.equal(sume.sends({ key: "abandoned" }).length, 2);
    assert.equal(sume.charges("abandoned").length, 0);
  });

  await t.step(
    "counts a pause down, and leaves focus, typing and a confirmation alone",
    async () => {
      sume.addFaults({ kind: "error", code: "queue_full", retryAfter: 600 });
      await sidecar.submit({ key: "waiting", body: { prompt: "waiting" } }, HAND_OVER);
      await until(async () => (await sidecar.pauses()).length === 1);
      const asking = await context.newPage();
      await asking.goto(sidecar.url + query("lift", { scope: "queue_full" }));
      let askedAgain = 0;
      asking.on("request", (request) => askedAgain += Number(request.resourceType() === "fetch"));

      await open("/");
      const ticks = async () => {
        const left = () => page.getByText(/^Next try in \d+:\d\d$/).textContent();
        const before = await left();
        await until(async () => await left() !== before);
      };
      const box = page.getByRole("searchbox");
      await tabTo(box);
      await page.keyboard.type("half a ke");
      await ticks();
      await page.keyboard.type("y");
      assert.equal(await box.inputValue(), "half a key");

      // A new row rebuilds the list that holds the focused link.
      const lift = link("Lift the queue_full pause");
      await tabTo(lift);
      for (const key of ["twin-1", "twin-2"]) {
        await sidecar.submit({ key, body: { prompt: "twin" } }, HAND_OVER);
      }
      await link("twin-2").waitFor();
      assert(await hasFocus(lift));

      // Long enough for the slowest page that does refresh to have done so.
      for (let tick = 0; tick < 5; tick++) await ticks();
      assert.equal(askedAgain, 0);
      assert(await asking.getByRole("button", { name: "Lift the queue_full pause" }).isVisible());
      await asking.close();
    },
  );

  await t.step("withdraws one queued submit, and lifts the pause for the others", async () => {
    await open(query("submits", { state: "queued" }));
    await enter(link("twin-1"));
    await enter(link("Withdraw…"));
    await enter(button("Withdraw"));
    await sees("Not charged: no job");
    await open("/");
    await enter(link("Lift the queue_full pause"));
    await sees("2 queued submits can then be sent and charged.");
    await enter(button("Lift the queue_full pause"));
    for (const key of ["waiting", "twin-2"]) {
      assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
    }
    assert.equal(sume.sends({ key: "twin-1" }).length, 0);
  });

  await t.step("says when it is out of date, and catches up after a restart", async () => {
    await sidecar.kill();
    await sees("The sidecar is not answering");
    await sidecar.start();
    await sidecar.submit({ key: "after-restart", body: { prompt: "again" } });
    await link("after-restart").waitFor();
    assert.equal(await page.getByRole("status").textContent(), "");
  });

  await t.step("ran no foreign script, and broke no rule of its own policy", () => {
    assert.deepEqual(complaints, []);
  });
});
