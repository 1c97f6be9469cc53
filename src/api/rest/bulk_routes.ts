import * as v from "valibot";
import type { BulkItem, BulkOptions, BulkReport, CallerApp, LineResult } from "../../app.ts";
import { errorView } from "../../base/error_view.ts";
import { LIMITS } from "../../base/limits.ts";
import { toUsd } from "../../base/money.ts";
import { toBytes } from "../../base/text.ts";
import { costOf } from "../../model/charges.ts";
import { checkId } from "../../model/keys.ts";
import { type Selection, selectionOf } from "../../model/selection.ts";
import { latest } from "../../model/submit.ts";
import { withBody } from "../body.ts";
import { STORED, toSume } from "../headers.ts";
import { checkOwnHeaders } from "../own_headers.ts";
import { readLines } from "../read_lines.ts";
import { errorResponse } from "../refusals.ts";
import { type Input, type Route, route } from "../route.ts";
import {
  about,
  Attempt,
  Envelope,
  fields,
  filterOf,
  FILTERS,
  Flag,
  KeysQuery,
  named,
  Text,
} from "../schemas.ts";
import { JSON_LINES_TYPE, jsonLine } from "../streamed.ts";
import { BulkAnswer, type BulkItemView, LinesAnswer, type LineView } from "./bulk_answers.ts";

/** A streamed answer is broken off once this much of it is unread. */
const UNREAD_BYTES = 16 * 1024 * 1024;

/** Lines that come within this time leave together. */
const GATHER_MS = 50;

const DryRun = about(v.optional(Flag), "Answers what would happen, and changes nothing.");
const SELECTION = {
  ...FILTERS,
  key: about(
    v.optional(
      v.union(
        [Text, KeysQuery.entries.key.wrapped],
        `must be a key, or at most ${LIMITS.keysInOneWait} keys`,
      ),
    ),
    "Just these submits. It goes with no other filter.",
  ),
  dry_run: DryRun,
};
const BulkRequest = named("BulkRequest", fields(SELECTION));
const RetryRequest = named(
  "BulkRetryRequest",
  fields({
    ...SELECTION,
    attempt: about(
      v.pipe(Attempt, v.minValue(2, "must be 2 or more")),
      "The new attempt. Only submits that failed at the attempt before it get one.",
    ),
    reopen: about(v.optional(Flag), "Retries what someone withdrew or canceled too."),
  }),
);
const LinesQuery = fields({
  batch: about(v.optional(Text), "The batch of each line that names none."),
  resubmit_rejected: about(v.optional(Flag), "Sends a line again whose submit was rejected."),
  reopen: about(v.optional(Flag), "Sends a line again whose submit or batch was withdrawn."),
  dry_run: DryRun,
  skip_prices: about(v.optional(Flag), "Makes a dry run quick, by asking Sume for no price."),
});

type Action = (selection: Selection, options: BulkOptions) => Promise<BulkReport>;

export function bulkRoutes(): Route[] {
  const action = {
    method: "POST",
    headers: { Accept: `With ${JSON_LINES_TYPE}, a line for each submit comes before the report.` },
    answer: BulkAnswer,
    mediaTypes: [JSON_LINES_TYPE],
    refusals: [404],
  } as const;

  return [
    route({
      method: "POST",
      path: "/bulk/submit",
      id: "handOverLines",
      summary: "Hand many submits over",
      description:
        `The body is JSON Lines: up to ${LIMITS.linesInOneCall} bodies for POST /submits, one on each line.`,
      needs: "submit",
      query: LinesQuery,
      body: Envelope,
      bodyType: JSON_LINES_TYPE,
      raw: ["body"],
      answer: LinesAnswer,
      refusals: [429],
      asksSume: true,
      handle: ({ request, app, query }) =>
        withBody(app, request, LIMITS.envelopeBytes, async (bytes): Promise<LinesAnswer> => {
          const { batch, reopen, dry_run: dryRun = false } = query;
          if (batch !== undefined) checkId("batch", batch);
          checkOwnHeaders(request.headers);
          const forSume = toSume(request.headers, STORED, app.config);
          const lines = readLines(bytes, { given: request.headers, forSume });
          const { resubmit_rejected: resubmitRejected, skip_prices: skipPrices } = query;
          const results = await app.submits.handOver(lines, {
            batch,
            resubmitRejected,
            reopen,
            dryRun,
            skipPrices,
          });
          return { dry_run: dryRun, lines: results.map(lineView) };
        }),
    }),
    route({
      ...action,
      path: "/bulk/withdraw",
      id: "withdrawMany",
      summary: "Stop every matching submit from being sent",
      description: "It binds before the answer comes, and is finished even if the caller hangs up.",
      needs: "submit",
      body: BulkRequest,
      example: { batch: "spring", dry_run: true },
      handle: (input) => act(input, input.body, input.app.submits.withdrawMany),
    }),
    route({
      ...action,
      path: "/bulk/retry",
      id: "retryMany",
      summary: "Pay for a new attempt of every matching submit that failed",
      description: "It is safe to repeat: a submit that has reached the attempt is left as it is.",
      needs: "manage",
      body: RetryRequest,
      example: { batch: "spring", job_status: "failed", attempt: 2, dry_run: true },
      refusals: [404, 429],
      asksSume: true,
      handle(input) {
        const { attempt, reopen, ...body } = input.body;
        return act(
          input,
          body,
          (which, options) => input.app.controls.retryMany(which, { ...options, attempt, reopen }),
        );
      },
    }),
    route({
      ...action,
      path: "/bulk/erase",
      id: "eraseMany",
      summary: "Drop the bodies, receipts, results and given ids of every matching submit",
      description: "What prevents a second charge is kept. A queued submit is withdrawn first.",
      needs: "manage",
      body: BulkRequest,
      example: { tenant: "acme", dry_run: true },
      handle: (input) => act(input, input.body, input.app.controls.eraseMany),
    }),
  ];
}

async function act(
  { request, app }: Input,
  { key, dry_run: dryRun, ...filters }: v.InferOutput<typeof BulkRequest>,
  action: Action,
): Promise<BulkAnswer | Response> {
  const selection = selectionOf(key === undefined ? undefined : [key].flat(), filterOf(filters));
  const options = { dryRun, signal: request.signal };
  if (!request.headers.get("accept")?.includes(JSON_LINES_TYPE)) {
    return reportView(await action(selection, options));
  }
  return withProgress(app, (onItem) => action(selection, { ...options, onItem }));
}

/** A line for each submit, then the report. An error that comes after the headers is the last line. */
function withProgress(
  { log, runtime }: CallerApp,
  run: (onItem: (item: BulkItem) => void) => Promise<BulkReport>,
): Response {
  let isRead = true;
  const body = new ReadableStream<Uint8Array>({
    start(stream): void {
      let unsent = "";
      const flush = (): void => {
        if (isRead && (stream.desiredSize ?? 0) < 0) {
          isRead = false;
          stream.error(new Error("The caller does not read the answer."));
        }
        if (isRead && unsent) stream.enqueue(toBytes(unsent));
        unsent = "";
      };
      const write = (line: string): void => {
        if (unsent === "") runtime.timer(GATHER_MS, flush);
        unsent += line;
      };
      run((item) => write(jsonLine(itemView(item))))
        .then(
          (report) => jsonLine(reportView(report)),
          async (error) => `${await errorResponse(error, log).text()}\n`,
        )
        .then((last) => {
          unsent += last;
          flush();
          if (isRead) stream.close();
        });
    },
    cancel: () => void (isRead = false),
  }, new ByteLengthQueuingStrategy({ highWaterMark: UNREAD_BYTES }));
  return new Response(body, { headers: { "content-type": JSON_LINES_TYPE } });
}

function lineView({ priceMicros, failure, ...line }: LineResult): LineView {
  return { ...line, price_usd: usdOf(priceMicros), error: failure && errorView(failure) };
}

function itemView({ submit, outcome, failure, priceMicros }: BulkItem): BulkItemView {
  const [{ key }, { number: attempt, state }] = [submit, latest(submit)];
  const { charged, held, isKnown } = costOf(submit);
  return {
    key,
    attempt,
    state,
    outcome,
    cost_usd: isKnown ? toUsd(charged + held) : null,
    price_usd: usdOf(priceMicros),
    error: failure && errorView(failure),
  };
}

function reportView(report: BulkReport): BulkAnswer {
  const { dryRun, matched, counts, changed, examples } = report;
  const money = {
    charged_usd: toUsd(report.chargedMicros),
    held_usd: toUsd(report.heldMicros),
    unknown_costs: report.unknownCosts,
  };
  const view = { dry_run: dryRun, matched, counts, changed, examples, ...money };
  return report.action !== "retry" ? view : {
    ...view,
    price_usd: toUsd(report.priceMicros),
    unpriced: report.unpriced,
    other_attempts: report.otherAttempts,
    account_paused: report.accountPaused,
  };
}

function usdOf(micros: number | null | undefined): string | null | undefined {
  return typeof micros === "number" ? toUsd(micros) : micros;
}
