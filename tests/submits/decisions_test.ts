// Tables for the pure decisions: what a call does, what to do next, and what each ending leaves.
import { failure } from "../../src/base/errors.ts";
import { admit } from "../../src/model/admit.ts";
import { liveCharge } from "../../src/model/charges.ts";
import { adopt, advanceJob } from "../../src/model/job_transitions.ts";
import { nextStep } from "../../src/model/next_step.ts";
import {
  accept,
  beginSend,
  cancelSend,
  refuseToSend,
  setBack,
} from "../../src/model/send_transitions.ts";
import {
  abandon,
  erase,
  extend,
  hangUp,
  open,
  park,
  resend,
  stopSending,
  trim,
  unpark,
  withdraw,
  withoutWaiters,
} from "../../src/model/transitions.ts";
import { assert, type Json } from "../support/mod.ts";

const NOW = 1_000_000_000;
const HOUR = 3_600_000;
const context = {
  now: NOW,
  latest: NOW,
  sumeNow: null,
  owner: "me",
  firstAheadMs: 0,
  keyWindowMs: HOUR,
  credential: "c",
};
const later = (ms: number) => ({ ...context, now: NOW + ms, latest: NOW + ms });
const interest = { deadline: NOW + 45_000, owner: "me", owesEvents: false };
const CAUSE = failure("sume_unreachable", "Away.");

function opened(
  before: Json = null,
  attempt = 1,
  fingerprint = "a",
  deadline: number | null = interest.deadline,
): Json {
  const request = { path: "/v1/x", fingerprint, headers: {}, body: { id: "b", size: 1 } };
  const ids = { message: { id: "m", item: "0", purpose: "gen" } };
  return open(before, {
    ...interest,
    deadline,
    id: "id",
    key: "k",
    ids,
    attempt,
    request,
    placeInLine: NOW,
  });
}
const begin = (submit: Json): Json =>
  beginSend(submit, { owner: "me", serial: 1, at: NOW, credential: "c" }, {
    micros: 400,
    hour: "h",
  });
const end = (submit: Json, setback: Json): Json =>
  setBack(submit, { kind: "retry", doubt: false, waitMs: null, failure: CAUSE, ...setback }, {
    context,
    backOffMs: 0,
    sumeIsUp: true,
    othersPassed: true,
    send: {},
  });
const succeed = (submit: Json, hit = false): Json =>
  accept(
    submit,
    { job: { id: "job", status: "queued" }, receipt: null, hit },
    liveCharge(submit),
    NOW,
  );
const sumeSays = (status: number, code: string, details = {}) => ({
  kind: "rejected",
  failure: { status, source: "sume", error: { code, message: "", details } },
});

const queued = opened();
const sending = begin(queued);
const doubted = end(sending, { doubt: true });
const accepted = succeed(sending);
const rejected = end(sending, sumeSays(400, "invalid_request"));
const timedOut = withdraw(queued, NOW, { cause: CAUSE, until: NOW });
const stopped: Json = stopSending(queued, NOW);
const parked = park(doubted, "too_many_doubts", "not_found", context);
const second = opened(accepted, 2, "b");
const secondTimedOut = (first: Json) =>
  withdraw(opened(first, 2, "b"), NOW, { cause: CAUSE, until: NOW });

Deno.test("admit", async (t) => {
  const dead = { id: "job", status: "failed" };
  const rows: [string, Json, Json, string, Json?, Json?][] = [
    ["an unknown key takes any attempt", null, { attempt: 3 }, "open"],
    ["a repeat joins what is queued", queued, {}, "join"],
    ["a repeat replays a job", accepted, {}, "join"],
    ["another body conflicts", accepted, { fingerprint: "x" }, "conflict"],
    ["another body replaces a refused one", rejected, { fingerprint: "x" }, "open"],
    ["a repeat sends what timed out", timedOut, {}, "open"],
    ["a repeat does not undo a person's stop", stopped, {}, "stopped"],
    ["reopen undoes it", stopped, { reopen: true }, "open"],
    ["a waiting repeat watches a stopped send", stopSending(sending, NOW), {}, "watch"],
    [
      "a hand-over of a stopped send is refused",
      stopSending(sending, NOW),
      { handsOver: true },
      "stopped",
    ],
    ["a repeat unparks inside the window", parked, {}, "unpark"],
    ["a repeat does not unpark outside it", parked, {}, "watch", later(HOUR)],
    ["a repeat does not unpark under another Sume key", parked, {}, "watch", {
      ...context,
      credential: "d",
    }],
    ["the next attempt asks after the job", accepted, { attempt: 2 }, "ask"],
    ["the next attempt follows a dead job", accepted, { attempt: 2 }, "open", context, dead],
    [
      "the next attempt does not follow a live job",
      accepted,
      { attempt: 2 },
      "not_allowed",
      context,
      { ...dead, status: "processing" },
    ],
    ["force follows a live job", accepted, { attempt: 2, force: true }, "open"],
    ["force does not follow doubt", parked, { attempt: 2, force: true }, "not_allowed"],
    ["an attempt cannot be skipped", rejected, { attempt: 3 }, "not_allowed"],
    ["the first call only watches a second attempt", second, {}, "watch"],
    ["it does not revive one after a job", secondTimedOut(accepted), { reopen: true }, "watch"],
    ["nor after an abandoned send", secondTimedOut(abandon(parked, NOW)), {}, "watch"],
    ["it revives one where no attempt has a job", secondTimedOut(rejected), {}, "resubmit"],
  ];
  for (const [name, live, claim, kind, now = context, reported] of rows) {
    await t.step(
      name,
      () => assert.equal(admit(live, { fingerprint: "a", ...claim }, now, reported).kind, kind),
    );
  }
});

Deno.test("nextStep", async (t) => {
  const handedOver = opened(null, 1, "a", null);
  const blocker = (ms: number) => ({ cause: CAUSE, until: NOW + ms });
  const unattended = end(begin(handedOver), { doubt: true });
  const knownAtSume = { ...unattended, doubt: { ...unattended.doubt, sumeSince: 0 } };
  const rows: [string, Json, Json, Json, string][] = [
    ["a waiting caller's submit is sent", queued, context, blocker(1000), "send"],
    ["at its deadline it is withdrawn", queued, later(45_000), null, "withdraw"],
    ["and at once if a pause outlasts the wait", queued, context, blocker(Infinity), "withdraw"],
    ["and when nobody waits", withoutWaiters(queued, ["me"]), context, null, "withdraw"],
    ["a hand-over outlasts anything", handedOver, later(HOUR), blocker(Infinity), "send"],
    ["doubt is resent", doubted, later(60_000), null, "send"],
    ["not long after its callers went", doubted, later(345_000), null, "deadline_passed"],
    ["not after a hang-up", hangUp(doubted, ["me"]), context, null, "caller_left"],
    [
      "but again after a repeat",
      extend(hangUp(doubted, ["me"]), interest, NOW),
      context,
      null,
      "send",
    ],
    ["not after a withdrawal", stopSending(doubted, NOW), context, null, "withdrawal_asked"],
    [
      "not after a refusal",
      end(begin(doubted), sumeSays(402, "insufficient_funds")),
      context,
      null,
      "refused_after_doubt",
    ],
    [
      "not after ten doubts",
      { ...doubted, doubt: { ...doubted.doubt, streak: 10 } },
      context,
      null,
      "too_many_doubts",
    ],
    ["not past the window", unattended, later(HOUR), null, "key_window_passed"],
    [
      "not past it by Sume's clock",
      knownAtSume,
      { ...context, sumeNow: HOUR },
      null,
      "key_window_passed",
    ],
    ["not once the clock has gone back", unattended, later(-HOUR), null, "key_window_passed"],
    [
      "not under another Sume key",
      unattended,
      { ...context, credential: "d" },
      null,
      "sume_key_changed",
    ],
  ];
  for (const [name, submit, now, held, expected] of rows) {
    await t.step(name, () => {
      const step = nextStep(submit, now, held);
      assert.equal(step.kind === "look_up" ? step.reason : step.kind, expected);
    });
  }
});

Deno.test("transitions", async (t) => {
  const job = { id: "job", status: "failed" } as const;
  const resent = begin(resend(parked, interest, later(HOUR)));
  const overBudget = failure("budget_exceeded", "");
  const foreign = (submit: Json) => end(begin(submit), { foreign: true });
  const rows: [string, Json, string, string[]][] = [
    ["a send reserves", sending, "in_doubt", ["possible"]],
    ["one that never left gives that back", cancelSend(sending, NOW), "queued", []],
    ["so does one that created nothing", end(sending, {}), "queued", []],
    ["and a refusal", rejected, "rejected", []],
    ["doubt keeps it", doubted, "in_doubt", ["possible"]],
    ["a resend shares it", begin(doubted), "in_doubt", ["possible"]],
    [
      "a refusal does not clear doubt",
      end(begin(doubted), sumeSays(400, "invalid_request")),
      "in_doubt",
      ["possible"],
    ],
    [
      "the key's own failed job does",
      end(begin(doubted), { kind: "rejected", failedJob: job }),
      "rejected",
      ["refunded"],
    ],
    [
      "a conflict names the key's owner",
      end(begin(doubted), sumeSays(409, "idempotency_conflict", { job_id: "x" })),
      "rejected",
      ["possible"],
    ],
    ["a gateway's third refusal ends it", foreign(foreign(foreign(queued))), "rejected", []],
    ["a receipt holds", accepted, "accepted", ["held"]],
    [
      "the final cost settles",
      advanceJob(accepted, {
        id: "job",
        status: "completed",
        cost: { state: "charged", micros: 1 },
      }, NOW),
      "accepted",
      ["charged"],
    ],
    [
      "a stale hold does not undo a refund",
      advanceJob(advanceJob(accepted, job, NOW), {
        id: "job",
        status: "queued",
        cost: { state: "held", micros: 1 },
      }, NOW),
      "accepted",
      ["refunded"],
    ],
    [
      "a stop during a send that created nothing withdraws",
      end(stopSending(sending, NOW), {}),
      "withdrawn",
      [],
    ],
    ["a stop cannot undo a job", succeed(stopSending(sending, NOW)), "accepted", ["held"]],
    [
      "a look-up adopts",
      adopt(parked, parked, { id: "job", status: "queued" }, "look_up", NOW),
      "accepted",
      ["held"],
    ],
    [
      "but not during a newer send",
      adopt(begin(unpark(parked, interest, NOW)), parked, job, "look_up", NOW),
      "in_doubt",
      ["possible"],
    ],
    ["abandoning keeps the possibility", abandon(parked, NOW), "withdrawn", ["possible"]],
    ["a resend past the window reserves again", resent, "in_doubt", ["possible", "possible"]],
    ["its fresh job leaves the old doubt", succeed(resent), "accepted", ["possible", "held"]],
    ["its replay ends the old doubt", succeed(resent, true), "accepted", ["held"]],
    [
      "a waiting caller over budget is turned away",
      refuseToSend(queued, overBudget, NOW),
      "withdrawn",
      [],
    ],
    [
      "a hand-over over budget waits",
      refuseToSend(opened(null, 1, "a", null), overBudget, NOW),
      "queued",
      [],
    ],
    ["retention keeps charges", trim(accepted), "accepted", ["held"]],
    ["so does erasure", erase(accepted, NOW), "accepted", ["held"]],
  ];
  for (const [name, submit, state, charges] of rows) {
    await t.step(
      name,
      () =>
        assert.deepEqual([submit.state, submit.charges.map((entry: Json) => entry.state)], [
          state,
          charges,
        ]),
    );
  }
  assert.deepEqual([trim(accepted).ids, erase(accepted, NOW).ids], [accepted.ids, undefined]);
});
