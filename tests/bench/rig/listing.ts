import { get, readJson, timeCall } from "./calls.ts";
import { atMost, median, printTable, repeat } from "./report.ts";

type Filters = Record<string, string>;

interface Page {
  submits: { key: string; job: { id: string }; run?: { order: string } }[];
  next_cursor: string;
}

const PAGE = 100;
const PAGE_READS = 21;

/** Times a page under each filter, in a store of accepted runs. Each of `known` matches some. */
export async function printListing(
  origin: string,
  known: Filters & { tenant: string },
): Promise<void> {
  const pageUrl = (filters: Filters): string =>
    `${origin}/submits?${new URLSearchParams({ ...filters, limit: String(PAGE) })}`;
  const { tenant } = known;
  const state = "accepted";
  const { next_cursor: cursor } = await readJson<Page>(pageUrl({ state }));
  const { submits: [{ job, run }], next_cursor: tenantsCursor } = await readJson<Page>(
    pageUrl({ tenant }),
  );
  const prefix = `${tenant}:`;
  const queries: [name: string, filters: Filters, matches?: boolean][] = [
    ["no filter", {}, true],
    ["state", { state }, true],
    ["state, second page", { state, cursor }, true],
    ["state that none has", { state: "parked" }, false],
    ["prefix", { prefix }, true],
    ["state and prefix", { state, prefix }, true],
    ["job_id", { job_id: job.id }, true],
    ...Object.entries(known).map(([name, value]): [string, Filters, boolean] => [
      name,
      { [name]: value },
      true,
    ]),
    ["tenant, second page", { tenant, cursor: tenantsCursor }, true],
    ["order", { order: run!.order }, true],
    // Jobs are followed meanwhile, so either of these two may be empty.
    ["job_status queued", { job_status: "queued" }],
    ["job_status completed", { job_status: "completed" }],
    ["code that none has", { code: "insufficient_funds" }, false],
    ["tenant and a state that none has", { tenant, state: "rejected" }, false],
    ["tenant and a job_status that none has", { tenant, job_status: "failed" }, false],
  ];
  const rows = [[`pages of ${PAGE}`, "submits", "first ms", "median"] as (string | number)[]];
  for (const [name, filters, matches] of queries) {
    const reads = await repeat(PAGE_READS, () => timeCall(get(pageUrl(filters))));
    const { length } = (JSON.parse(reads[0].text()) as Page).submits;
    if (matches !== undefined && length > 0 !== matches) {
      throw new Error(`Listing by ${name} gave ${length} submits.`);
    }
    rows.push([name, length, reads[0].ms, atMost(median(reads.map(({ ms }) => ms)), 20, " ms")]);
  }
  printTable(rows);
}
