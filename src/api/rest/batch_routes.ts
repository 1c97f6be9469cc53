import pMap from "p-map";
import * as v from "valibot";
import type { Batch, Submits } from "../../app.ts";
import { CSV_TYPE, csvHeader, csvRows } from "../../base/csv.ts";
import { toUsd } from "../../base/money.ts";
import type { Submit } from "../../model/submit.ts";
import { PREFER_WAIT, readPrefer } from "../prefer.ts";
import { RESULT_COLUMNS, resultRow } from "../result_row.ts";
import { type Route, route } from "../route.ts";
import { about, fields, PAGING, Text } from "../schemas.ts";
import { JSON_LINES_TYPE, jsonLine, streamOf } from "../streamed.ts";
import { detailView } from "../views.ts";
import { BatchPage, BatchView } from "./bulk_answers.ts";

const Name = fields({
  name: v.pipe(about(Text, "The batch's name, percent-encoded."), v.examples(["spring"])),
});
const Format = about(
  v.optional(v.picklist(["jsonl", "csv"], "must be jsonl or csv")),
  "The default is jsonl.",
);
const READS_AT_ONCE = 32;
const COLUMNS = ["key", "tenant", "order", "message_id", "attempt", ...RESULT_COLUMNS] as const;

export function batchRoutes(): Route[] {
  return [
    route({
      method: "GET",
      path: "/batches",
      id: "listBatches",
      summary: "List the batches, in order of name",
      needs: "read_workspace",
      query: fields(PAGING),
      answer: BatchPage,
      async handle({ app, query }) {
        const page = await app.workspace.batches(query);
        return { batches: page.batches.map(batchView), next_cursor: page.nextCursor };
      },
    }),
    route({
      method: "GET",
      path: "/batches/:name",
      id: "showBatch",
      summary: "Show a batch's counts and cost, or wait until none of it is waiting or running",
      needs: "read_workspace",
      params: Name,
      headers: { Prefer: PREFER_WAIT },
      answer: BatchView,
      async handle({ app, request, params }) {
        const until = app.runtime.now() + (readPrefer(request.headers.get("prefer")).waitMs ?? 0);
        return batchView(await app.workspace.batch(params.name, { until, signal: request.signal }));
      },
    }),
    route({
      method: "GET",
      path: "/batches/:name/results",
      id: "showResults",
      summary: "Give one row for each submit of a batch, oldest first",
      needs: "read",
      params: Name,
      query: fields({ format: Format }),
      mediaTypes: [JSON_LINES_TYPE, "text/csv"],
      async handle({ app, params, query }) {
        const isCsv = query.format === "csv";
        const pages = await app.submits.inBatch(params.name);
        const headers: Record<string, string> = isCsv
          ? {
            "content-type": CSV_TYPE,
            "content-disposition": 'attachment; filename="results.csv"',
          }
          : { "content-type": JSON_LINES_TYPE };
        return new Response(streamOf(results(app.submits, pages, isCsv)), { headers });
      },
    }),
  ];
}

async function* results(
  submits: Submits,
  pages: AsyncIterable<Submit[]>,
  isCsv: boolean,
): AsyncGenerator<string> {
  if (isCsv) yield csvHeader(COLUMNS);
  for await (const page of pages) {
    const rows = await pMap(page, async (submit) => {
      const view = await detailView(submit, submits);
      const { key, tenant, run, message, attempt } = view;
      return {
        key,
        tenant,
        order: run?.order ?? null,
        message_id: message?.id ?? null,
        attempt,
        ...resultRow(view),
      };
    }, { concurrency: READS_AT_ONCE });
    yield isCsv
      ? csvRows(rows.map((row) => COLUMNS.map((name) => row[name])))
      : rows.map(jsonLine).join("");
  }
}

function batchView(
  { chargedMicros, heldMicros, refundedMicros, unknownCosts, ...batch }: Batch,
): BatchView {
  return {
    ...batch,
    charged_usd: toUsd(chargedMicros),
    held_usd: toUsd(heldMicros),
    refunded_usd: toUsd(refundedMicros),
    unknown_costs: unknownCosts,
  };
}
