import {
  type Answer,
  assert,
  assertOneCharge,
  PAID_PATH,
  Receiver,
  startRig,
  until,
} from "../support/mod.ts";
import { HAND_OVER, hiddenFields, park, query, rejectForFunds, words } from "./story.ts";

const TOKEN = "dashboard-test-token";

Deno.test("The dashboard", async (t) => {
  await using app = new Receiver();
  await using rig = await startRig({
    env: { ONCE_TOKEN: TOKEN, ONCE_EVENTS_URL: app.url, ONCE_EVENTS_SECRET: "events-secret" },
    sume: { jobMs: null },
  });
  const { sume, sidecar } = rig;

  const read = async (path: string) => words((await sidecar.call(path)).text);
  const page = (key: string) => read(query("submit", { key }));
  const keysOn = (html: string) =>
    [...html.matchAll(/class="key" href="\/dashboard\/submit\?(.*?)"/g)]
      .map(([, search]) => new URLSearchParams(search).get("key"));
  const find = async (q: string) => keysOn((await sidecar.call(query("search", { q }))).text);
  /** Opens a confirmation, and returns a function that sends its form as it was then. */
  const ask = async (fields: Record<string, string>) => {
    const path = query("act", fields);
    const { text } = await sidecar.call(path);
    const hidden = hiddenFields(text);
    return (more = {}, headers = {}) =>
      sidecar.call(path, {
        body: String(new URLSearchParams({ ...hidden, ...more })),
        headers: { "content-type": "application/x-www-form-urlencoded", ...headers },
      });
  };
  const act = async (key: string, action: string, attempt = "1", headers = {}) =>
    (await ask({ key, action, attempt }))({ body: JSON.stringify({ prompt: key }) }, headers);
  const resultOf = async ({ headers }: Answer) => {
    const cookie = headers.get("set-cookie")!.split(";")[0];
    const { text } = await sidecar.call(headers.get("location")!, { headers: { cookie } });
    return /id="done".*?>(.*?)</.exec(text)![1];
  };
  const run = async (tenant: string, order: string) =>
    (await sidecar.submit({ run: { tenant, order, format: "promo", version: "v1" } })).json;

  await t.step("needs the token, and is neither framed nor cached", async () => {
    const basic = (password: string) => ({
      headers: { authorization: `Basic ${btoa(`me:${password}`)}` },
    });
    for (const path of ["/", "/dashboard/style.css", "/dashboard/refresh.js"]) {
      assert.equal((await sidecar.call(path, basic("wrong"))).status, 401);
      const { status, headers } = await sidecar.call(path, basic(TOKEN));
      assert.equal(status, 200);
      const policy = headers.get("content-security-policy")!;
      assert.match(policy, /default-src 'none'.*frame-ancestors 'none'/);
      assert.doesNotMatch(policy, /unsafe/);
      assert.equal(headers.get("cache-control"), "no-store");
    }
    assert.match(await read("/"), /Needs a person Pause everything… Nothing\./);
  });

  await t.step("counts submits, duplicates, holds and one request under fresh keys", async () => {
    for (const key of ["fresh-1", "fresh-1", "fresh-1", "fresh-1", "fresh-2"]) {
      await sidecar.submit({ key });
    }
    const overview = await read("/");
    assert.equal(sume.charges().length, 2);
    assert.match(overview, /Accepted 2 /);
    assert.match(overview, / 2 Submits .* 3 Replays .* 0 429s/);
    assert.match(overview, /Charged today \$0\.00 \$0\.80 more is held.*Duplicates absorbed 3 /);
    assert.match(overview, /One request came under 2 keys.* from fresh-1 to fresh-2/);
  });

  await t.step("finds by key, tenant in any script, order, job id and message id", async () => {
    const tokyo = await run("東京: 支店", "注文-77");
    const acme = await run("acme", "order-77");
    const longer = await run("acme", "order-770");
    const message = (await sidecar.submit({ message: { id: "msg/é 1" } })).json;
    assert.deepEqual(await find("東京: 支店"), [tokyo.key]);
    assert.deepEqual(await find("注文"), [tokyo.key]);
    assert.deepEqual(await find(tokyo.key), [tokyo.key]);
    assert.deepEqual(await find(` ${acme.job.id}\n`), [acme.key]);
    assert.deepEqual(await find("acme:order-77"), [acme.key, longer.key]);
    assert.deepEqual(await find(`${acme.key}:attempt-2`), [acme.key]);
    assert.deepEqual(await find("Order 77"), [acme.key, longer.key]);
    assert.deepEqual(await find("msg/é 1"), [message.key]);
    for (const nothing of ["nobody", ":: :", "%zz", "語".repeat(1000)]) {
      assert.match(await read(query("search", { q: `${nothing}!` })), /No submit matches/);
    }
  });

  await t.step("pages through a tenant with more submits than a search shows", async () => {
    await Promise.all(Array.from({ length: 60 }, (_, order) => run("münchen", `${order}`)));
    const link = (html: string, text: string) =>
      new RegExp(`href="([^"]*)">${text}`).exec(html)![1].replaceAll("&amp;", "&");
    const results = await sidecar.call(query("search", { q: "münchen" }));
    assert.match(words(results.text), /Tenant matches exactly 60 submits/);
    const first = await sidecar.call(link(results.text, "List them all"));
    const second = await sidecar.call(link(first.text, "Next page"));
    assert.equal(new Set([...keysOn(first.text), ...keysOn(second.text)]).size, 60);
  });

  await t.step("shows a submit's job, request id and result", async () => {
    const { job } = (await sidecar.submit({ key: "../..", body: { prompt: "dots" } })).json;
    const text = await page("../..");
    assert(text.includes(`Held $0.40 for 1 job Held Attempt 1: ${job.id}`), text);
    assert.match(text, /request id req_\w+/);
    assert.doesNotMatch(text, /Start attempt|Withdraw|Send again/);
    sume.finishJob(job.id);
    await until(async () => /Artifacts .*http:.*Job completed/.test(await page("../..")));
  });

  await t.step("shows an event that the app does not take, until it does", async () => {
    app.respond = () => 503;
    const { job } = (await sidecar.submit({ key: "unheard", body: { prompt: "hello" } })).json;
    sume.finishJob(job.id, "failed");
    await until(async () => /unheard .* job\.failed after .* answered 503/.test(await read("/")));
    app.respond = () => 200;
    await until(async () => !(await read("/")).includes("Undelivered"));
  });

  await t.step("starts no attempt beside a live job, and counts a forced one's", async () => {
    const key = "forced";
    await sidecar.submit({ key, body: { prompt: key } });
    assert.match(await resultOf(await act(key, "attempt")), /^Nothing was sent/);
    assert.equal(sume.sends({ key: `${key}:attempt-2` }).length, 0);
    sume.addFaults({ kind: "error", code: "invalid_request", key: `${key}:attempt-2` });
    await sidecar.submit({ key, attempt: 2, force: true, body: { prompt: key } });
    assert.match(await page(key), /Rejected .*Held \$0\.40 for 1 job Held Attempt 1/);
  });

  await t.step("does not call an abandoned submit uncharged", async () => {
    await park(rig, "abandoned", "after", "always");
    assert.match(await read("/"), /Parked abandoned Sending stopped: .* There may be a job/);
    assert.equal((await act("abandoned", "abandon")).status, 303);
    assert.equal(sume.charges("abandoned").length, 1);
    assert.match(await page("abandoned"), /Withdrawn .*There may be a job/);
    sume.clearFaults();
  });

  await t.step("acts on no GET, no other site's form and no form for another attempt", async () => {
    const key = "broke";
    await rejectForFunds(rig, key);
    assert.match(await page(key), /Not charged: no job/);
    const sends = sume.sends({ method: "POST" }).length;
    assert.match(
      await read(query("act", { key, action: "attempt", attempt: "1" })),
      /can cost money/,
    );
    const crossSite = await act(key, "attempt", "1", {
      "sec-fetch-site": "cross-site",
    });
    assert.equal(crossSite.status, 403);
    await act(key, "attempt", "2");
    assert.equal(sume.sends({ method: "POST" }).length, sends);

    await sidecar.submit({ key: "held", body: { prompt: "held" } }, HAND_OVER);
    assert.match(await resultOf(await act("held", "withdraw", "2")), /^Nothing was done/);
    assert.match(await page("held"), /Not charged yet: no job/);
  });

  await t.step(
    "pays once for one form, however often it is sent, in an account pause",
    async () => {
      const key = "broke";
      assert.deepEqual((await sidecar.pauses()).map(({ scope }) => scope), ["account"]);
      const answers = await Promise.all([1, 2, 3, 4].map(() => act(key, "attempt")));
      assert.deepEqual(answers.map(({ status }) => status), [303, 303, 303, 303]);
      assert.equal((await sidecar.show(key)).state, "queued");
      sume.topUp(100);
      await sidecar.call("/pauses/account", { method: "DELETE" });
      const submit = await sidecar.untilState(key, "accepted");
      assertOneCharge(sume, `${key}:attempt-2`, submit);

      sume.finishJob(submit.job.id, "failed");
      await until(async () => (await page(key)).includes("Start attempt 3"));
      await act(key, "attempt");
      assert.equal(sume.sends({ key: `${key}:attempt-2` }).length, 1);
      assert.equal(sume.sends({ key: `${key}:attempt-3` }).length, 0);
    },
  );

  await t.step("answers bad input with a page that says what is wrong", async () => {
    const cases = [
      ["/dashboard/nowhere", 404, /no such page/],
      ["/dashboard/submit", 400, /key is required/],
      [query("submit", { key: "鍵" }), 404, /No submit has this key/],
      [query("submits", { state: "lost" }), 400, /state must be one of/],
      [query("submits", { cursor: "?" }), 400, /cursor must be/],
      [query("act", { key: "broke", action: "constructor" }), 400, /action must be one of/],
      [query("act", { action: "lift", scope: "all" }), 400, /scope must be one of/],
      [query("search", { q: "x".repeat(2000) }), 400, /Search for at most 1,024 characters/],
      [query("act", { key: "broke", action: "attempt" }), 400, /attempt is required/],
      [query("act", { action: "withdraw_list" }), 400, /at least one filter/],
      [query("submits", { tennant: "acme" }), 400, /tennant is in the link, and is not known/],
      [query("act", { action: "withdraw_list", state: "queued", tennant: "acme" }), 400, /tennant/],
      [query("batch", { name: "none" }), 404, /No submit is in a batch/],
      [query("events", { cursor: "?" }), 400, /cursor must be/],
    ] as const;
    for (const [path, status, message] of cases) {
      const answer = await sidecar.call(path);
      assert.equal(answer.status, status, path);
      assert.match(answer.headers.get("content-type")!, /html/);
      assert(answer.headers.has("content-security-policy"), path);
      assert.match(words(answer.text), message);
    }
    for (
      const [fields, message] of [
        [{ from: "2027-02-30" }, /First day must be a date/],
        [{ from: "2027-02-02", to: "2027-02-01" }, /The first day is after the last/],
        [{ from: "0001-01-01" }, /at most two years/],
      ] as const
    ) assert.match(await read(query("spend", fields)), message);
  });

  await t.step("shows no result that a link alone claims", async () => {
    assert.doesNotMatch((await sidecar.call("/?done=12345678")).text, /id="done"/);
  });

  await t.step("resumes a queue that keeps growing, once that is asked for", async () => {
    await sidecar.call("/pauses/manual", { method: "PUT" });
    const resume = await ask({ action: "lift", scope: "manual" });
    await sidecar.submit({ key: "one-more", body: { prompt: "one more" } }, HAND_OVER);
    const again = await resume();
    assert.equal(again.status, 409);
    assert.match(again.text, /name="even_if_more"/);
    assert.equal(sume.charges("one-more").length, 0);
    assert.match(await resultOf(await resume({ even_if_more: "on" })), /^That pause is over\.$/);
    assertOneCharge(sume, "one-more", await sidecar.untilState("one-more", "accepted"));
  });

  await t.step("pauses again on the same form, if sending was resumed in between", async () => {
    const pause = await ask({ action: "pause" });
    await pause();
    await (await ask({ action: "lift", scope: "manual" }))();
    await pause();
    assert.deepEqual((await sidecar.pauses()).map(({ scope }) => scope), ["manual"]);
  });

  await t.step("puts order 77 first among 5,000, however old it is", async () => {
    const lines = Array.from({ length: 5000 }, (_, n) => {
      const run = { tenant: "big", order: `sale-${n}`, format: "promo", version: "v1" };
      return JSON.stringify({
        run,
        batch: "sales",
        path: PAID_PATH,
        body: { prompt: `sale ${n}` },
      });
    });
    for (let at = 0; at < lines.length; at += 500) {
      const body = lines.slice(at, at + 500).join("\n");
      const headers = { "content-type": "application/jsonl" };
      assert.equal((await sidecar.call("/bulk/submit", { body, headers })).status, 200);
    }
    const found = await find("sale-77");
    assert.equal(found[0], "big:sale-77:promo:v1");
    assert(found.slice(1).every((key) => /sale-77\d/.test(key!)) && found.length > 10);
    const counts = (q: string) => read(query("search", { q }));
    assert.match(
      await counts("sale-77"),
      /Order matches exactly 1 submit .*begins with it 10 submits/,
    );
    assert.match(await counts("sales"), /Batch matches exactly 5,000 submits/);
    assert.match(await counts("big"), /Tenant matches exactly More than 1,000 submits/);
    assert.equal((await find("msg/é 1")).length, 1);
  });
});
