import { signIn, TOKEN, usd } from "../dashboard/browser.ts";
import { launch, PLAIN_HOST } from "../dashboard/chromium.ts";
import { FLAWS } from "../dashboard/flaws.ts";
import { HAND_OVER, park, query } from "../dashboard/story.ts";
import {
  API_KEY,
  assert,
  assertOneCharge,
  call,
  PAID_PATH,
  type RigOptions,
  startRig,
  until,
} from "../support/mod.ts";

const MARKUP = `"'></a></title><img src=x onerror=alert(1)><script>alert(2)</script>`;

/** A sidecar, a Sume whose jobs end only when told, and a person who has signed in. */
async function start({ env, sume }: RigOptions = {}) {
  await using stack = new AsyncDisposableStack();
  const rig = stack.use(
    await startRig({
      env: { ONCE_TOKEN: TOKEN, ...env },
      sume: { jobMs: null, ...sume },
      keepPorts: true,
    }),
  );
  const browser = stack.use(await launch());
  const person = stack.use(await signIn(browser, rig));
  const order = async (tenant: string, order: string, more = {}, options = {}) => {
    const run = { tenant, order, format: "promo", version: "v3" };
    const body = { model: "video-1.0", prompt: `${tenant} ${order}` };
    return (await rig.sidecar.submit({ run, body, ...more }, options)).json;
  };
  const owned = stack.move();
  return {
    ...rig,
    ...person,
    rig,
    browser,
    order,
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

Deno.test("In Chromium, the dashboard", async (t) => {
  await using at = await start();
  const { rig, sume, sidecar, context, page, open, link, button, sees, hasFocus, tabTo, enter } =
    at;
  const { fitsItsWidth, agreesWithLedger, result } = at;

  await t.step("answers whether an order was charged, by keyboard alone", async () => {
    const run = { tenant: "شركة 東京", order: 77, format: "promo", version: "v3" };
    const { json: submit } = await sidecar.submit({ run });
    await open("/");
    await tabTo(page.getByRole("searchbox"));
    await page.keyboard.type("東京 77");
    await page.keyboard.press("Enter");
    await enter(link(submit.key));
    await sees("Held $0.40 for 1 job");
    await agreesWithLedger(submit.key);
    await sees("Tenant شركة 東京");
    await sees("A kite over a beach");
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
      await sees("Held $0.40 for 1 job");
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
    sume.addFaults({ kind: "error", code: "invalid_request", key: "broke" });
    await sidecar.submit({ key: "broke", body: { prompt: "broke" } });
    await open(query("submit", { key: "broke" }));
    await enter(link("Start attempt 2…"));
    await sees("This can cost money.");
    await sees("It should cost about $0.40.");
    assert.equal(sume.sends({ key: "broke:attempt-2" }).length, 0);

    const other = await context.newPage();
    await other.goto(page.url());
    sume.addFaults({ kind: "hold", when: "after", key: "broke:attempt-2" });
    const clicked = button("Start attempt 2").dblclick();
    await until(() => sume.held === 1);
    await other.getByRole("button", { name: "Start attempt 2" }).click();
    await other.getByText("There may be a job").waitFor();
    await other.getByText("Attempt 2 was started already").waitFor();
    await other.close();
    sume.release();
    await clicked;
    assert.match(await result(), /^Attempt 2 was started\./);
    await sees("Held $0.40 for 1 job");
    await page.reload();
    assertOneCharge(sume, "broke:attempt-2", await sidecar.show("broke"));
    assert.equal(sume.sends({ key: "broke:attempt-2" }).length, 1);
    assert.equal(sume.sends({ key: "broke:attempt-3" }).length, 0);
  });

  await t.step("adopts a parked submit's own job and no other", async () => {
    await park(rig, "adopted", "after", "always");
    const adopt = async (jobId: string) => {
      await at.type("Job id", ` ${jobId} `);
      await enter(button("Adopt a job"));
    };
    await open("/");
    await enter(link("adopted"));
    await enter(link("Adopt a job…"));
    await adopt(sume.charges()[0].jobId);
    await sees("does not carry the key adopted");
    assert.equal(
      (await page.locator("main").getByLabel("Job id").inputValue()).trim(),
      sume.charges()[0].jobId,
    );
    await adopt(sume.charges("adopted")[0].jobId);
    await sees("Held $0.40 for 1 job");
    assertOneCharge(sume, "adopted", await sidecar.show("adopted"));
    sume.clearFaults();
  });

  await t.step("sends a parked submit again only when that is confirmed", async () => {
    await park(rig, "resent", "before");
    await open(query("submit", { key: "resent" }));
    await enter(link("Send again…"));
    await enter(link("Go back"));
    assert.equal(sume.sends({ key: "resent" }).length, 2);
    await enter(link("Send again…"));
    await enter(button("Send again"));
    await sees("Held $0.40 for 1 job");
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
      await asking.goto(sidecar.url + query("act", { action: "lift", scope: "queue_full" }));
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
    assert.equal(await result(), "Withdrawn. It will not be sent.");
    await open("/");
    await enter(link("Lift the queue_full pause"));
    const running = [...sume.charges()];
    sume.configure({ jobMs: 100 });
    await sees("2 queued submits can then be sent and charged: about $0.80.");
    await enter(button("Lift the queue_full pause"));
    // The sidecar has learned how many jobs fill Sume's queue, so it waits for those to end.
    for (const { jobId } of running) sume.finishJob(jobId);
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

  await t.step("shows a refused sign-in as a page, and never as silence", async () => {
    await using stranger = await signIn(at.browser, rig, "not-the-token");
    assert.equal((await stranger.open("/"))!.status(), 401);
    await stranger.sees("Sign in to sume-once");

    const { json: made } = await sidecar.call("/tokens", {
      body: { name: "finance", role: "read" },
    });
    await using reader = await signIn(at.browser, rig, made.token);
    await reader.open(query("submit", { key: "waiting" }));
    await reader.sees("$0.40 for 1 job");
    assert.equal(await reader.link(/…$/).count(), 0);
    await sidecar.call(`/tokens/${made.id}`, { method: "DELETE" });
    await reader.sees("The sidecar no longer takes your sign-in");
  });
});

Deno.test("In Chromium, what the dashboard says of a charge is what Sume's ledger has", async (t) => {
  await using at = await start({ env: { ONCE_KEY_WINDOW: "3s" } });
  const { rig, sume, sidecar, page, link, button, enter, shows, words, result, agreesWithLedger } =
    at;
  const openSubmit = (key: string) => at.open(query("submit", { key }));
  const confirm = async (label: string) => {
    await enter(link(`${label}…`));
    await enter(button(label));
  };

  await t.step("after Abandon and a new attempt, with a list that cannot be read", async () => {
    await park(rig, "twice", "after", "always");
    await openSubmit("twice");
    await shows(/Sume's list of jobs could not be read/);
    await confirm("Abandon");
    assert.match(await words(), /There may be a job/);
    assert.doesNotMatch(await words(), /No job was found|showed none|Not charged/);
    await confirm("Start attempt 2");
    await shows(/Held \$0\.40 for 1 job, and there may be another job/);
    assert.equal(sume.charges().length, 2);
    sume.clearFaults();
    await agreesWithLedger("twice");
    await shows(
      /Held \$0\.80 for 2 jobs .*Attempt 1 parked .*Attempt 1 abandoned .*Attempt 2 started/,
    );
  });

  await t.step("as one of two jobs is refunded and the other is charged", async () => {
    sume.finishJob(sume.charges("twice")[0].jobId, "failed");
    await agreesWithLedger("twice");
    await shows(/Held \$0\.40 for 1 job, refunded \$0\.40 for 1 job/);
    sume.finishJob(sume.charges("twice:attempt-2")[0].jobId);
    await agreesWithLedger("twice");
    await shows(/Charged \$0\.40 for 1 job, refunded \$0\.40 for 1 job .*Artifacts .*http:/);
  });

  await t.step("after Send again past the key window", async () => {
    await park(rig, "late", "after", "always");
    const parkedAt = Date.now();
    await until(() => Date.now() > parkedAt + 3000);
    sume.forgetKeys();
    await openSubmit("late");
    await confirm("Send again");
    await shows(/Held \$0\.40 for 1 job, and there may be another job/);
    assert.equal(sume.charges("late").length, 2);
    sume.clearFaults();
    await agreesWithLedger("late");
  });

  await t.step("after a forced attempt on a key that another job held", async () => {
    const headers = { "x-api-key": API_KEY, "idempotency-key": "taken" };
    await call(sume.url + PAID_PATH, { headers, body: { prompt: "someone else's" } });
    await sidecar.submit({ key: "taken" });
    await sidecar.submit({ key: "taken", attempt: 2, force: true });
    assert.equal(sume.charges().filter(({ key }) => key?.startsWith("taken")).length, 2);
    await openSubmit("taken");
    // Sume tells what another's job costs only when that job has ended.
    await shows(/Held at least \$0\.40 for 2 jobs/);
    for (const { jobId } of sume.charges().slice(-2)) sume.finishJob(jobId);
    await agreesWithLedger("taken");
    await shows(/Charged \$0\.80 for 2 jobs/);
  });

  await t.step("while Sume cannot be read, and when a look changes nothing", async () => {
    const { job } = (await sidecar.submit({ key: "aging", body: { prompt: "aging" } })).json;
    const listed = async () => {
      await at.open(query("search", { q: job.id }));
      return await page.locator(".end time").getAttribute("datetime");
    };
    const before = await listed();
    sume.addFaults({
      kind: "error",
      code: "internal_error",
      path: `/v1/jobs/${job.id}*`,
      times: "always",
    });
    await openSubmit("aging");
    await shows(/last seen \w+ just now\. Sume cannot be read now, so this may be out of date/);
    sume.clearFaults();
    sume.finishJob(job.id);
    await agreesWithLedger("aging");
    assert.equal(await listed(), before);
  });

  await t.step("after a cancel, and after one or a withdrawal that came too late", async () => {
    await sidecar.submit({ key: "unwanted", body: { prompt: "unwanted" } });
    await openSubmit("unwanted");
    await confirm("Cancel the job");
    assert.equal(await result(), "Sume canceled the job.");
    await agreesWithLedger("unwanted");
    await shows(/Refunded \$0\.40 for 1 job/);

    await sidecar.call("/pauses/manual", { method: "PUT" });
    await sidecar.submit({ key: "slipped", body: { prompt: "slipped" } }, HAND_OVER);
    await openSubmit("slipped");
    await enter(link("Withdraw…"));
    await sidecar.call("/pauses/manual", { method: "DELETE" });
    const { job } = await sidecar.untilState("slipped", "accepted");
    await enter(button("Withdraw"));
    assert.match(await result(), /^Too late to withdraw/);
    await enter(link("Cancel the job…"));
    sume.finishJob(job.id);
    await enter(button("Cancel the job"));
    assert.equal(await result(), "Too late to cancel: the job is completed.");
    await agreesWithLedger("slipped");
  });

  await t.step("in the sums of all that", async () => {
    await enter(link("Spend"));
    await at.agreesWithWallet();
  });
});

Deno.test("In Chromium, finance", async (t) => {
  await using at = await start();
  const { sume, sidecar, page, open, link, button, enter, type, shows, words, result, order } = at;
  const tenants = ["acme", "acme", "acme", "=café", "=café"];
  const orders = await Promise.all(
    tenants.map((tenant, n) => order(tenant, `o-${n}`, { batch: "spring" })),
  );
  for (const [n, status] of [[0, "completed"], [1, "failed"], [3, "completed"]] as const) {
    sume.finishJob(orders[n].job.id, status);
  }

  await t.step("reads spend by tenant and day, and downloads it", async () => {
    await open("/");
    await enter(link("Spend"));
    await at.agreesWithWallet();
    assert.match(await words(), /acme 3 \$0\.40 \$0\.40 \$0\.40/);
    assert.match(await words(), /=café 2 \$0\.40 \$0\.40 \$0\.00/);
    const { chargedUsd, heldUsd } = sume.wallet();
    const bar = await page.locator(".days title").last().textContent();
    assert(bar!.endsWith(`: ${usd(chargedUsd)} charged, ${usd(heldUsd)} held`), bar!);
    const [, ...rows] = await at.download(link("Download as CSV"));
    assert.deepEqual(rows.map((row) => row.replace(/,[\d-]{10}/, "")), [
      "'=café,2,0.40,0.40,0.00,0",
      "acme,3,0.40,0.40,0.40,0",
    ]);
    await enter(link("=café"));
    assert.equal(await words(".figures"), "Charged $0.40 Held $0.40 Refunded $0.00 Jobs 2");
  });

  await t.step("follows a batch, and downloads its results", async () => {
    await enter(link("Batches"));
    await shows(/5 submits: 2 completed, 2 running, 1 failed/);
    await enter(link("spring"));
    await at.agreesWithWallet();
    const results = (await at.download(link("Download the results"))).join();
    for (const { jobId } of sume.charges()) assert(results.includes(jobId));
  });

  await t.step("sets a budget, with a mistake on the way, and the budget binds", async () => {
    await enter(link("Budgets"));
    await enter(link("Set one for a tenant…"));
    await type("Tenant", "acme");
    await enter(button("Set the budget"));
    assert.equal(await words("[role=alert]"), "Fill in at least one limit.");
    await type("Limit for a month", "1,20");
    await enter(button("Set the budget"));
    assert.match(await words("[role=alert]"), /^Limit for a month must be an amount of dollars/);
    assert.equal(await page.locator("[aria-invalid]").inputValue(), "1,20");
    await type("Limit for a month", "1.20");
    await enter(button("Set the budget"));
    assert.equal(await result(), "The budget is set: $1.20 each month.");
    assert.match(await words(), /Tenant acme .*\$0\.80 of \$1\.20 used this month/);

    for (const id of ["a", "b", "c"]) await order("acme", id, { batch: "summer" }, HAND_OVER);
    await shows(/Waiting for room in a budget: 2 submits.*\$1\.20 of \$1\.20 used/);
    await open(query("batch", { name: "summer" }));
    await shows(/1 running, 2 waiting\. It waits for room in a budget\./);
    assert.equal(sume.charges().length, 6);
  });

  await t.step("raises the budget and removes it, knowing what that releases", async () => {
    await enter(link("Budgets"));
    await enter(link("Change the budget of acme"));
    assert.equal(await page.getByLabel("Limit for a month").inputValue(), "1.20");
    assert.match(await words(), /2 submits, worth about \$0\.80/);
    await type("Limit for a month", "1.60");
    await enter(button("Set the budget"));
    await shows(/budget: 1 submit.*\$1\.60 of \$1\.60 used/);
    assert.equal(sume.charges().length, 7);
    await enter(link("Remove the budget of acme"));
    await enter(button("Remove the budget"));
    await until(() => sume.charges().length === 8);
    assert.deepEqual((await sidecar.call("/budgets")).json.budgets, []);
    await enter(link("Spend"));
    await at.agreesWithWallet();
  });
});

Deno.test("In Chromium, the engineer on call", async (t) => {
  const app = { isDown: false, taken: [] as string[] };
  await using server = Deno.serve(
    { hostname: "127.0.0.1", port: 0, onListen() {} },
    async (request) => {
      const { submit } = await request.json();
      if (app.isDown) return new Response(null, { status: 500, headers: { "retry-after": "600" } });
      app.taken.push(submit.key);
      return new Response();
    },
  );
  await using at = await start({
    env: {
      ONCE_EVENTS_URL: `http://127.0.0.1:${server.addr.port}/`,
      ONCE_EVENTS_SECRET: "events-secret",
    },
  });
  const { rig, sume, sidecar, page, open, link, button, enter, type, shows, words, result, order } =
    at;
  const handOver = (tenant: string, count: number, batch: string) =>
    Promise.all(
      Array.from({ length: count }, (_, n) => order(tenant, `${batch}-${n}`, { batch }, HAND_OVER)),
    );
  const fail = (key: string) => sume.finishJob(sume.charges(key)[0].jobId, "failed");

  await t.step("pauses everything, and is asked again when more would be released", async () => {
    await open("/");
    await enter(link("Pause everything…"));
    await enter(button("Pause everything"));
    await enter(link("Resume sending"));
    assert.match(await words(), /Nothing is queued/);
    await handOver("acme", 20, "wrong");
    await enter(button("Resume sending"));
    assert.match(await words(), /Nothing was done.* 20 queued submits .*: about \$8\.00\./);
    assert.doesNotMatch(await words(), /DELETE/);
    assert.equal(sume.charges().length, 0);
  });

  await t.step("withdraws a batch and a filtered list, and resumes the rest", async () => {
    await handOver("globex", 2, "theirs");
    await handOver("initech", 4, "good");
    await enter(link("Batches"));
    await enter(link("wrong"));
    assert.match(await words(), /20 waiting\. It waits for a pause to end\./);
    await enter(link("Withdraw the batch…"));
    await button("Withdraw 20 submits").dblclick();
    assert.equal(await result(), "Withdrew 20 submits.");

    await open(query("submits", { state: "queued" }));
    await type("Tenant", "globex");
    await enter(button("Filter"));
    await enter(link("Withdraw these…"));
    await enter(button("Withdraw 2 submits"));
    assert.equal(await result(), "Withdrew 2 submits.");

    await open("/");
    await enter(link("Resume sending"));
    assert.match(await words(), /4 queued submits .*: about \$1\.60\./);
    await enter(button("Resume sending"));
    await until(() => sume.charges().length === 4);
    assert(sume.charges().every(({ key }) => key!.startsWith("initech:")));
    assert.equal(sume.wallet().heldUsd, 1.6);
  });

  const [first, second, third, fourth] = [0, 1, 2, 3].map((n) => `initech:good-${n}:promo:v3`);

  await t.step(
    "edits a failed job's body, under a pause, and Back starts no third attempt",
    async () => {
      fail(first);
      await sidecar.call("/pauses/manual", { method: "PUT" });
      await open(query("submit", { key: first }));
      await shows(/Refunded \$0\.40 for 1 job .*The generation failed/);
      await enter(link("Start attempt 2…"));
      const form = page.url();
      await type("Request body", '{"prompt": "again",}');
      await enter(button("Start attempt 2"));
      assert.match(await words("[role=alert]"), /^Request body must be valid JSON/);
      assert.equal(await page.getByLabel("Request body").inputValue(), '{"prompt": "again",}');

      sume.configure({ priceUsd: 0.9 });
      const edited = '{"model": "video-1.0",\n "prompt": "again", "seed": 12345678901234567890}';
      await type("Request body", edited);
      await enter(button("Start attempt 2"));
      assert.match(await words(), /Nothing was done.* It should cost about \$0\.90\./);
      await enter(button("Start attempt 2"));
      assert.equal(
        await result(),
        "Attempt 2 was started. It is queued, and waits for a pause to end.",
      );
      await sidecar.call("/pauses/manual", { method: "DELETE" });
      await sidecar.untilState(first, "accepted");
      assert.equal((await sidecar.call(`/submits/${first}/request`)).text, edited);
      sume.configure({ priceUsd: 0.4 });

      fail(`${first}:attempt-2`);
      await at.agreesWithLedger(first);
      await page.goto(form);
      assert.match(await result(), /^Attempt 2 was started already/);
      assert.equal(sume.sends({ key: `${first}:attempt-3` }).length, 0);
    },
  );

  await t.step(
    "retries all that failed for one cause, and only those that were shown",
    async () => {
      fail(second);
      await open("/");
      await shows(/2 jobs failed with generation_failed/);
      await enter(link(/^Retry 2 jobs failed/));
      assert.match(
        await words(),
        /attempt 2 for 1 submit, and attempt 3 for 1 submit.* about \$1\.30/,
      );
      fail(third);
      await until(async () => (await sidecar.call("/")).text.includes("3 jobs failed"));
      await enter(button("Retry 2 submits as attempt 2 or 3"));
      assert.match(await words(), /Nothing was done/);
      assert.equal(sume.charges().length, 5);
      await button("Retry 3 submits as attempt 2 or 3").dblclick();
      assert.equal(await result(), "Started a new attempt for 3 of 3 submits.");
      await until(() => sume.charges().length === 8);
      for (const key of [first, second, third]) {
        await open(query("submit", { key }));
        await at.agreesWithLedger(key);
      }
    },
  );

  await t.step("dismisses a failed job, and a whole cause", async () => {
    for (const key of [fourth, `${second}:attempt-2`, `${third}:attempt-2`]) fail(key);
    await open(query("submit", { key: fourth }));
    await shows(/Dismiss…/);
    await enter(link("Dismiss…"));
    await enter(button("Dismiss"));
    await open("/");
    await shows(/2 jobs failed/);
    await enter(link(/^Dismiss 2 jobs/));
    await enter(button("Dismiss 2 submits"));
    assert.equal(await result(), "Dismissed 2 submits.");
    assert.doesNotMatch(await words(), /jobs? failed/);
    assert.equal(sume.charges().length, 8);
  });

  await t.step("retries what was refused for funds, which ends the account pause", async () => {
    sume.configure({ balanceUsd: 0 });
    const { submit: { key } } = await order("acme", "broke");
    await open("/");
    await enter(link(/^Retry 1 submit rejected with insufficient_/));
    assert.match(await words(), /about \$0\.40.* one goes first/);
    sume.topUp(100);
    await enter(button("Retry 1 submit as attempt 2"));
    assertOneCharge(sume, `${key}:attempt-2`, await sidecar.untilState(key, "accepted"));
    assert.deepEqual(await sidecar.pauses(), []);
  });

  await t.step("drops one event and has another tried now", async () => {
    await until(async () => (await sidecar.call("/events")).json.events.length === 0);
    app.isDown = true;
    for (const key of ["dropped", "hurried"]) {
      sume.finishJob((await sidecar.submit({ key, body: { prompt: key } })).json.job.id);
    }
    await enter(link("Events"));
    await shows(/answered 500.*answered 500/);
    Object.assign(app, { isDown: false, taken: [] });
    await enter(link("Drop job.completed for dropped"));
    await enter(button("Drop the event"));
    await enter(link("Try now: job.completed for hurried"));
    await enter(button("Try the event now"));
    await shows(/0 events/);
    assert.deepEqual(app.taken, ["hurried"]);
  });

  await t.step("can read and tap every page on a phone, in the light and in the dark", async () => {
    const name = `${MARKUP} \u2069\u202eשלום${"w".repeat(60)}`;
    fail((await order(name, name, { batch: name })).key);
    await park(rig, "parked", "before");
    await sidecar.call(`/budgets/tenants/${encodeURIComponent(name)}`, {
      method: "PUT",
      body: { day_usd: 9 },
    });
    await sidecar.call("/pauses/manual", { method: "PUT" });
    await order(name, "queued", { batch: name }, HAND_OVER);
    await open("/");
    await shows(/1 job failed/);
    await page.setViewportSize({ width: 320, height: 640 });

    // One page of each kind, preferring those that show the hostile name.
    const paths = [
      "/",
      query("search", { q: name }),
      query("batch", { name }),
      "/dashboard/nowhere",
    ];
    const kinds = new Set();
    for (const path of paths) {
      await open(path);
      await at.fitsItsWidth();
      assert.equal(await page.locator("main :is(img, script)").count(), 0);
      for (const colorScheme of ["light", "dark"] as const) {
        await page.emulateMedia({ colorScheme });
        assert.deepEqual(await page.evaluate(FLAWS), [], `${path} in the ${colorScheme}`);
      }
      const links = await page.locator("a[href^='/dashboard/']").evaluateAll((all) =>
        all.map((a) => a.getAttribute("href")!)
      );
      for (const href of links) {
        const kind = href.replace(/(?<!action)=[^&]*/g, "") +
          (href.includes("parked") || href.includes("img"));
        if (!kinds.has(kind)) paths.push(href);
        kinds.add(kind);
      }
    }
    for (
      const action of ["attempt", "resend", "retry_list", "withdraw_list", "lift", "set_budget"]
    ) {
      assert(paths.some((path) => path.includes(`action=${action}&`)), `No ${action} was checked`);
    }
  });
});
