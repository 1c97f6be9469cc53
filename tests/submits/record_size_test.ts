// A record is one value in the store. However large its parts are, Sume's answer must fit in it.
import { LIMITS } from "../../src/base/limits.ts";
import { Change } from "../../src/store/change.ts";
import { withAttempt } from "../../src/model/attempts.ts";
import { observe } from "../../src/model/observe.ts";
import { latest } from "../../src/model/submit.ts";
import { fitted, hasRoom } from "../../src/model/record_size.ts";
import { beginSend, setBack } from "../../src/model/send_transitions.ts";
import { open } from "../../src/model/transitions.ts";
import { assert, type Json, PAID_PATH, Sidecar, startSimulator, until } from "../support/mod.ts";

const LONGEST_SUME_ID = 255;
const PADDING = /(job_[0-9a-f]+)~+/g;

/** Stands in front of the simulator, and makes every id that Sume gives as long as it may be. */
function withLongestIds(sumeUrl: string): Deno.HttpServer<Deno.NetAddr> {
  return Deno.serve({ hostname: "127.0.0.1", port: 0, onListen() {} }, async (request) => {
    const { pathname, search } = new URL(request.url);
    const { method, headers } = request;
    const body = method === "POST" ? await request.blob() : undefined;
    const url = sumeUrl + (pathname + search).replace(PADDING, "$1");
    const answer = await fetch(url, { method, headers, body });
    const text = (await answer.text())
      .replace(/job_[0-9a-f]{6,}/g, (id) => id.padEnd(LONGEST_SUME_ID, "~"));
    return new Response(text, {
      status: answer.status,
      headers: {
        "content-type": "application/json",
        "x-sume-request-id": "r".repeat(LONGEST_SUME_ID),
      },
    });
  });
}

/** JSON writes a control character in six bytes, and nothing in more. */
const CASES = [
  { name: "the longest ids", character: "\u{1F3AC}", isWorst: false, atLeast: LIMITS.attemptsKept },
  { name: "the longest of everything", character: "\u0001", isWorst: true, atLeast: 2 },
];

for (const { name, character, isWorst, atLeast } of CASES) {
  Deno.test(`every attempt that is sent with ${name} is stored`, async () => {
    await using sume = await startSimulator({
      jobMs: null,
      pollSeconds: 0.1,
      writeBudget: 100_000,
    });
    await using front = withLongestIds(sume.url);
    const url = isWorst ? `http://127.0.0.1:${front.addr.port}` : sume.url;
    await using sidecar = await new Sidecar(url).start();
    const id = character.repeat(LIMITS.idChars);
    const envelope = {
      run: { tenant: id, order: id, format: id, version: id },
      batch: id,
      path: isWorst ? `${PAID_PATH}?q=`.padEnd(LIMITS.pathChars, "\\") : PAID_PATH,
      body: { prompt: '"'.repeat(700) },
      force: true,
    };
    const headers: Json = isWorst ? { "x-sume-note": '"'.repeat(3900) } : {};

    let [sent, key] = [0, ""];
    while (true) {
      const { status, json } = await sidecar.submit({ ...envelope, attempt: sent + 1 }, {
        headers,
      });
      if (json.error?.code === "attempt_not_allowed") break;
      assert.equal(status, 200, json.error?.message);
      key = json.key;
      assert.equal((await sidecar.show(key)).state, "accepted", `attempt ${++sent}`);
    }
    assert(sent >= atLeast, `Only ${sent} attempts were taken`);
    // The end of each job makes the record larger still.
    for (const { jobId } of sume.charges()) sume.finishJob(jobId, "failed");
    await sidecar.restart();
    await until(async () =>
      (await sidecar.show(key)).charges.every(({ state }: Json) => state === "refunded")
    );
    assert.equal((await sidecar.show(key)).charges.length, sent);
    assert.equal(sume.charges().length, sent);
    assert.doesNotMatch(sidecar.output, /too large/);
  });
}

Deno.test("an attempt that has room can take the most of every part, for ids of any length", () => {
  const now = Date.UTC(2027, 0, 1);
  const text = (chars: number) => "\u0001".repeat(chars);
  const name = (start: unknown) => String(start).padEnd(LONGEST_SUME_ID, "~");
  const path = "\\".repeat(LIMITS.pathChars);
  const payload = { id: "p".repeat(32), size: LIMITS.answerBytes };
  const owner = "o".repeat(16);
  const present = {
    owner,
    at: now,
    latest: now,
    monotonic: now,
    sumeAt: now,
    credential: "c".repeat(8),
  };
  const sendFacts: Json = { present, hasCaller: true };
  const send = { status: 502, code: "c".repeat(64), apiRequestId: name("r") };
  const facts: Json = { now, backOffMs: 0, sumeIsUp: true, othersPassed: false, send };

  for (const idChars of [1, 160, 170, 500, LIMITS.idChars]) {
    const id = text(idChars);
    let submit: Json = {
      id: payload.id,
      key: '"'.repeat(LIMITS.keyChars),
      tenant: id,
      batch: id,
      ids: { run: { tenant: id, order: id, format: id, version: id } },
      owesEvents: true,
      attempts: [],
      history: [],
      createdAt: now,
    };
    const store = (next: Json) => new Change().set(["record"], submit = fitted(next));
    const begin = (): Json => {
      store(beginSend(submit, sendFacts, { serial: 1e9, micros: 5e8, hour: "2027-01-01T00" }));
      assert.equal(latest(submit).state, "in_doubt");
      return latest(submit);
    };
    for (let attempt = 1; attempt <= LIMITS.attemptsKept; attempt++) {
      const queued = open(submit, {
        number: attempt,
        request: {
          path,
          fingerprint: "f".repeat(64),
          model: text(200),
          headers: { "x-sume-a": '"'.repeat(LIMITS.forwardedHeaderChars) },
          body: attempt === 1 && idChars <= 160 ? { ...payload, inline: text(1500) } : payload,
        },
        place: now,
        deadline: now,
        owner,
        rulesVersion: 1e9,
      });
      if (attempt > 1 && !hasRoom(queued)) break;
      store(queued);
      for (let tries = 0; tries < 45; tries++) {
        const begun = begin();
        const details = { job: { id: name(`${attempt}-${tries}`) }, more: "m".repeat(7000) };
        const error = { code: "provider_submission_failed", message: text(1000), details };
        const failure = { status: 502, source: "sume", error } as const;
        const next = setBack(
          submit,
          begun,
          { kind: "retry", doubt: false, waitMs: 0, failure },
          facts,
        );
        store(withAttempt(submit, next, { event: "rejected", reason: send.code }));
      }
      const begun = begin();
      const job = {
        id: name(attempt),
        status: "queued",
        statusPath: path,
        pollAfterMs: 1,
      } as const;
      const last = { ...send, at: now, outcome: "accepted" } as const;
      store(
        observe(submit, { kind: "receipt", job, begun, body: payload, hit: false, send: last }, now)
          .submit,
      );
      const cost = { state: "refunded", micros: 5e8 } as const;
      const failed = { ...job, status: "failed", errorCode: name("e"), cost } as const;
      store(observe(submit, { kind: "read", job: failed, result: payload }, now).submit);
    }
  }
});
