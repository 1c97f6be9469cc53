import type { Hono } from "hono";
import { invalid } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { type Until, waitFor } from "../../jobs/wait_for.ts";
import { listSubmits } from "../../submits/listing.ts";
import type { Resolution } from "../../submits/operator.ts";
import type { Submit } from "../../submits/submit.ts";
import { idOf } from "../../sume/answer.ts";
import { withBody } from "../body.ts";
import { Door } from "../door.ts";
import { STORED } from "../headers.ts";
import { readPrefer } from "../prefer.ts";
import { readEnvelope, readObject } from "../read_call.ts";
import { JSON_HEADERS } from "../refusals.ts";
import { check, KeysQuery, ListQuery, queryOf, ReadQuery, Resolve } from "../schemas.ts";
import type { Services } from "../services.ts";
import { detailView, readReceipt, readResult, submitView, withReceipt } from "../views.ts";

/** Room for the envelope around a body of the greatest size. */
const ENVELOPE_BYTES = 64 * 1024;

export function addSubmitRoutes(app: Hono, services: Services): void {
  const { runtime, config, records, operator, poller } = services;
  const { payloads } = records;

  const door = new Door(services, {
    maxBytes: LIMITS.bodyBytes + ENVELOPE_BYTES,
    storedHeaders: STORED,
    allowsHandOver: true,
    async success(submit, receipt, replayed) {
      const view = submitView(submit, await readResult(submit, payloads), replayed);
      return { status: 200, body: withReceipt(view, receipt) };
    },
  });

  /** Waits as the request asks: not at all, unless it has `Prefer: wait` or `until`. */
  const waiter = (request: Request, until?: Until): (submit: Submit) => Promise<Submit> => {
    const waitMs = readPrefer(request.headers.get("prefer")).waitMs ?? (until ? config.waitMs : 0);
    const deadline = runtime.now() + waitMs;
    return (submit) => waitFor(records, poller, submit, until ?? "settled", deadline);
  };
  const show = async (submit: Submit): Promise<Response> => {
    const body = withReceipt(
      await detailView(submit, payloads),
      await readReceipt({ submit }, payloads),
    );
    return new Response(body, { headers: JSON_HEADERS });
  };
  const showAll = async (submits: Submit[], nextCursor: string | null): Promise<Response> =>
    Response.json({
      submits: await Promise.all(submits.map((submit) => detailView(submit, payloads))),
      next_cursor: nextCursor,
    });

  app.post("/submits", (c) => door.enter(c.req.raw, readEnvelope));

  app.get("/submits", async (c) => {
    const query = queryOf(c.req.url);
    if ("key" in query) {
      const { key: keys, until } = check(KeysQuery, query);
      const wait = waiter(c.req.raw, until);
      const found = await Promise.all(keys.map((key) => operator.find(key)));
      return await showAll(await Promise.all(found.map(wait)), null);
    }
    const { job_id: jobId, ...rest } = check(ListQuery, query);
    const page = await listSubmits(records, { ...rest, jobId });
    return await showAll(page.submits, page.nextCursor);
  });

  app.get("/submits/:key", async (c) => {
    const wait = waiter(c.req.raw, check(ReadQuery, queryOf(c.req.url)).until);
    return await show(await wait(await operator.find(c.req.param("key"))));
  });

  app.post("/submits/:key/withdraw", async (c) => {
    const wait = waiter(c.req.raw);
    return await show(await wait(await operator.withdraw(c.req.param("key"))));
  });

  app.post("/submits/:key/resolve", async (c) => {
    const wait = waiter(c.req.raw);
    const resolution = await withBody(
      services,
      c.req.raw,
      ENVELOPE_BYTES,
      (bytes) => readResolution(readObject(bytes).value),
    );
    return await show(await wait(await operator.resolve(c.req.param("key"), resolution)));
  });
}

export function readResolution(given: unknown): Resolution {
  const { job_id: jobId, resend, abandon } = check(Resolve, given);
  if ([typeof jobId === "string", resend, abandon].filter(Boolean).length !== 1) {
    throw invalid(
      "request",
      'must hold exactly one of "job_id", "resend": true and "abandon": true.',
    );
  }
  if (typeof jobId !== "string") return resend ? "resend" : "abandon";
  if (idOf(jobId) === null) throw invalid("job_id", "must be a job's id as Sume shows it.");
  return { jobId };
}
