// Tables for the pure decisions: what a call does, what to do next, and what each ending leaves.
import { failure } from "../../src/base/errors.ts";
import { admit } from "../../src/model/admit.ts";
import { withAttempt } from "../../src/model/attempts.ts";
import { chargesOf } from "../../src/model/charges.ts";
import { whyLapsed } from "../../src/model/lapse.ts";
import { maySend } from "../../src/model/may_send.ts";
import { observe } from "../../src/model/observe.ts";
import * as sends from "../../src/model/send_transitions.ts";
import { latest } from "../../src/model/submit.ts";
import * as moves from "../../src/model/transitions.ts";
import { erase, open, stopSending, trim, waive } from "../../src/model/transitions.ts";
import { assert, type Json } from "../support/mod.ts";

const NOW = 1_000_000_000;
const HOUR = 3_600_000;
const context = {
  at: NOW,
  latest: NOW,
  monotonic: 0,
  sumeAt: null,
  hasHeardSume: true,
  owner: "me",
  keyWindowMs: HOUR,
  credential: "c",
};
const later = (ms: number) => ({ ...context, at: NOW + ms, latest: NOW + ms });
const facts = {
  present: context,
  hasCaller: true,
  isStopped: false,
  isPaused: false,
  lacksPrice: false,
};
const interest = { deadline: NOW + 45_000, owner: "me", rulesVersion: 0 };
const CAUSE = failure("sume_unreachable", "Away.");
const ids = { message: { id: "m", item: "0", purpose: "gen" } };
const BLANK = { id: "id", key: "k", ids, attempts: [], history: [], createdAt: NOW };

/** Turns a function from one attempt to the next into one on the submit that is at that attempt. */
const onLatest = (move: Json) => (submit: Json, ...rest: Json[]): Json =>
  withAttempt(submit, move(latest(submit), ...rest));
const [abandon, extend, hangUp, park, unpark, withdraw, cancelSend, refuseToSend] = [
  moves.abandon,
  moves.extend,
  moves.hangUp,
  moves.park,
  moves.unpark,
  moves.withdraw,
  sends.cancelSend,
  sends.refuseToSend,
].map(onLatest);

function opened(
  before: Json = null,
  number = 1,
  fingerprint = "a",
  deadline: number | null = interest.deadline,
): Json {
  const request = { path: "/v1/x", fingerprint, headers: {}, body: { id: "b", size: 1 } };
  return open(before ?? BLANK, { ...interest, deadline, number, request, place: NOW });
}
const begin = (submit: Json, present: Json = context): Json =>
  sends.beginSend(submit, { ...facts, present }, { serial: 1, micros: 400, hour: "h" });
const end = (submit: Json, setback: Json): Json =>
  withAttempt(
    submit,
    sends.setBack(submit, latest(submit) as Json, {
      kind: "retry",
      doubt: false,
      waitMs: null,
      failure: CAUSE,
      ...setback,
    }, {
      now: NOW,
      backOffMs: 0,
      sumeIsUp: true,
      othersPassed: true,
      send: {},
    }),
  );
const see = (submit: Json, sighting: Json): Json => observe(submit, sighting, NOW).submit;
const succeed = (submit: Json, hit = false): Json =>
  see(submit, {
    kind: "receipt",
    job: { id: "job", status: "queued" },
    begun: latest(submit),
    send: { at: NOW, outcome: "accepted" },
    body: null,
    hit,
  });
const read = (submit: Json, job: Json): Json => see(submit, { kind: "read", job });
const find = (submit: Json, job: Json, whose = "ours"): Json =>
  see(submit, {
    kind: "found",
    job,
    source: "look_up",
    number: 1,
    hour: "h",
    whose,
    hasSentKey: true,
  });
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
const parked = park(doubted, "too_many_doubts", "not_found", NOW);
const abandoned = abandon(parked, NOW);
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
    const asked = { fingerprint: "a", ...claim, hasAsked: !!reported };
    await t.step(
      name,
      () => assert.equal(admit(reported ? read(live, reported) : live, asked, now).kind, kind),
    );
  }
});

Deno.test("whyLapsed", async (t) => {
  const hold = (ms: number) => ({ cause: CAUSE, until: NOW + ms });
  const rows: [string, Json, number, Json, boolean][] = [
    ["a waiting caller's submit is kept", queued, 0, hold(1000), false],
    ["at its deadline it is withdrawn", queued, 45_000, null, true],
    ["and at once if a pause outlasts the wait", queued, 0, hold(Infinity), true],
    ["and when nobody waits", onLatest(moves.withoutWaiters)(queued, ["me"]), 0, null, true],
    ["a hand-over outlasts anything", opened(null, 1, "a", null), HOUR, hold(Infinity), false],
  ];
  for (const [name, submit, ms, held, lapses] of rows) {
    await t.step(
      name,
      () => assert.equal(whyLapsed(latest(submit) as Json, NOW + ms, held) !== null, lapses),
    );
  }
});

Deno.test("maySend", async (t) => {
  const handedOver = opened(null, 1, "a", null);
  const unattended = end(begin(handedOver), { doubt: true });
  const knownAtSume = end(begin(handedOver, { ...context, sumeAt: 0 }), { doubt: true });
  const peer = { ...context, owner: "peer" };
  const afterAbandoned = end(begin(opened(abandoned, 2)), { doubt: true });
  const running = { id: "job", status: "processing" };
  const rows: [string, Json, Json, Json, string][] = [
    ["a waiting caller's submit is sent", queued, context, null, "send"],
    ["not once its caller has gone", queued, context, { hasCaller: false }, "caller_left"],
    ["a hand-over needs no caller", handedOver, later(HOUR), { hasCaller: false }, "send"],
    ["not under a bulk withdrawal", queued, context, { isStopped: true }, "withdrawal_asked"],
    ["not under a pause", queued, context, { isPaused: true }, "not_yet"],
    ["not without its price", queued, context, { lacksPrice: true }, "needs_price"],
    ["a resend needs no price", doubted, context, { lacksPrice: true }, "send"],
    ["not beside a live job", second, context, null, "other_job_found"],
    ["unless that is forced", waive(second, 2), context, null, "send"],
    [
      "not once it has been replaced",
      { ...queued, replacedBy: "x" },
      context,
      null,
      "other_job_found",
    ],
    ["an abandoned doubt is waived", afterAbandoned, context, null, "send"],
    ["until its job is found", find(afterAbandoned, running), context, null, "other_job_found"],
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
      Array.from({ length: 9 }).reduce((each) => end(begin(each), { doubt: true }), doubted),
      context,
      null,
      "too_many_doubts",
    ],
    ["not past the window", unattended, later(HOUR), null, "key_window_passed"],
    [
      "not past it by Sume's clock",
      knownAtSume,
      { ...context, sumeAt: HOUR },
      null,
      "key_window_passed",
    ],
    [
      "not past it by the steady clock",
      unattended,
      { ...context, monotonic: HOUR },
      null,
      "key_window_passed",
    ],
    [
      "not once the clock has gone back",
      knownAtSume,
      { ...later(-HOUR), owner: "peer" },
      null,
      "key_window_passed",
    ],
    ["not by another process, without Sume's time", unattended, peer, null, "key_window_passed"],
    [
      "nor before that process has heard Sume",
      knownAtSume,
      { ...peer, hasHeardSume: false },
      null,
      "not_yet",
    ],
    [
      "not under another Sume key",
      unattended,
      { ...context, credential: "d" },
      null,
      "sume_key_changed",
    ],
  ];
  for (const [name, submit, present, others, expected] of rows) {
    await t.step(name, () => {
      const leave: Json = maySend(submit, { ...facts, present, ...others });
      assert.equal(leave.reason ?? leave.why ?? "send", expected);
    });
  }
});

Deno.test("transitions", async (t) => {
  const job = { id: "job", status: "failed" } as const;
  const resent = begin(moves.resend(parked, latest(parked) as Json, 0, later(HOUR)), later(HOUR));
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
      read(accepted, {
        id: "job",
        status: "completed",
        cost: { state: "charged", micros: 1 },
      }),
      "accepted",
      ["charged"],
    ],
    ["a bare status is no refund", read(accepted, job), "accepted", ["held"]],
    [
      "a stale hold does not undo a refund",
      read(read(accepted, { ...job, cost: { state: "refunded", micros: 1 } }), {
        id: "job",
        status: "queued",
        cost: { state: "held", micros: 1 },
      }),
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
      find(parked, { id: "job", status: "queued" }),
      "accepted",
      ["held"],
    ],
    [
      "but not during a newer send",
      find(begin(unpark(parked, interest, NOW)), job),
      "in_doubt",
      ["possible"],
    ],
    ["nor a job that may be another request's", find(parked, job, "unsure"), "parked", [
      "possible",
    ]],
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
        assert.deepEqual([
          latest(submit).state,
          chargesOf(submit).map((entry: Json) => entry.state),
        ], [
          state,
          charges,
        ]),
    );
  }
  assert.deepEqual([trim(accepted).ids, erase(accepted, NOW).ids], [accepted.ids, undefined]);
});
