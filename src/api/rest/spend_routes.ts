import * as v from "valibot";
import { CSV_TYPE } from "../../base/csv.ts";
import { toUsd } from "../../base/money.ts";
import { chargedIn, unpricedIn } from "../../model/sums.ts";
import {
  type Grouping,
  GROUPINGS,
  readGroupings,
  type ReportRow,
} from "../../model/spend_report.ts";
import { type Route, route } from "../route.ts";
import { about, fields, Text } from "../schemas.ts";
import { SpendReport, type SpendRow } from "./spend_answers.ts";
import { spendCsv } from "./spend_table.ts";

const CSV_HEADERS = {
  "content-type": CSV_TYPE,
  "content-disposition": 'attachment; filename="spend.csv"',
};

const SpendQuery = fields({
  by: about(v.optional(Text), `Any of ${GROUPINGS.join(", ")}, with commas between them.`),
  from: about(v.optional(Text), "The first day, such as 2027-01-01."),
  to: about(v.optional(Text), "The last day, which is included."),
  tenant: about(v.optional(Text), "Only this tenant's spend."),
  format: about(
    v.optional(v.picklist(["json", "csv"], "must be json or csv")),
    "`csv` gives a file for a spreadsheet.",
  ),
});

export function spendRoutes(): Route[] {
  return [
    route({
      method: "GET",
      path: "/spend",
      id: "showSpend",
      summary: "Show what was spent",
      description: "A charge belongs to the day of its first send, in ONCE_TIME_ZONE.",
      needs: "read",
      query: SpendQuery,
      answer: SpendReport,
      mediaTypes: ["text/csv"],
      async handle({ app: { spending }, query }) {
        const by = readGroupings(query.by);
        const found = await spending.report({ ...query, by });
        const rows = found.map((row) => rowView(row, by));
        if (query.format === "csv") {
          return new Response(spendCsv(rows, by), { headers: CSV_HEADERS });
        }
        return { time_zone: spending.timeZone, rows };
      },
    }),
  ];
}

function rowView({ tenant, day, month, sums }: ReportRow, by: Grouping[]): SpendRow {
  return {
    tenant: by.includes("tenant") ? tenant : undefined,
    day: by.includes("day") ? day : undefined,
    month: by.includes("month") ? month : undefined,
    jobs: sums.jobs,
    charged_usd: toUsd(chargedIn(sums)),
    held_usd: toUsd(sums.held),
    refunded_usd: toUsd(sums.refunded),
    unpriced: unpricedIn(sums),
  };
}
