// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp } from "../../app.ts";
import { asksForStopped, mayMatchUnsettled, retriablePart } from "../../model/selection.ts";
import type { Filter } from "../../model/filter.ts";
import { STATES } from "../../model/submit.ts";
import { JOB_STATUSES } from "../../model/sume_terms.ts";
import { capitalised, submitsIn } from "../format.ts";
import { filterParams, listLink, PATHS, withParams } from "../links.ts";
import { type Fields, readFilter, refuseUnknown } from "../query.ts";
import { FILTER_NAMES, problemName, STATE_WORDS } from "../words.ts";
import { Layout } from "./layout.tsx";
import { ActionLink, NextPage, Said } from "./parts.tsx";
import { SubmitRows } from "./submit_rows.tsx";

export const PAGE_SIZE = 50;

export async function listPage(
  { submits, workspace }: CallerApp,
  query: Fields,
): Promise<JSX.Element> {
  refuseUnknown(query, ["cursor", "done"]);
  const filter = readFilter(query);
  const { cursor } = query;
  const [page, counted] = await Promise.all([
    submits.list({ ...filter, cursor, limit: PAGE_SIZE, newestFirst: true }),
    workspace.countMatching(filter),
  ]);
  const isWhole = cursor === undefined && page.nextCursor === null;
  const count = isWhole ? { count: page.submits.length, isExact: true } : counted;
  const { state, problem } = filter;
  const title = state ? `${STATE_WORDS[state][0]} submits` : "Submits";
  const params = filterParams(filter);
  const hasAny = Object.values(params).some((value) => value !== undefined) && count?.count !== 0;
  const retriable = retriablePart(filter);
  return (
    <Layout title={title} refresh="slow">
      <div>
        <div class="heading">
          <h1>{title}</h1>
          <span class="quiet">{count && capitalised(submitsIn(count))}</span>
        </div>
        <FilterLine filter={{ ...filter, state: undefined }} />
      </div>
      <nav class="tabs" aria-label="State">
        {[undefined, ...STATES].map((other) => (
          <a
            href={listLink({ ...filter, state: other })}
            aria-current={other === state ? "page" : undefined}
          >
            {other ? STATE_WORDS[other][0] : "All"}
          </a>
        ))}
      </nav>
      <FilterForm filter={filter} />
      <div class="buttons">
        {hasAny && mayMatchUnsettled(filter) && (
          <ActionLink action="withdraw_list" params={params} label="Withdraw these" />
        )}
        {hasAny && retriable && (
          <ActionLink
            action="retry_list"
            params={filterParams(retriable)}
            label={asksForStopped(filter) ? "Retry these" : "Retry those that failed"}
          />
        )}
        {hasAny && problem && (
          <ActionLink
            action="dismiss_list"
            params={{ problem }}
            label="Dismiss all with this problem"
          />
        )}
      </div>
      <SubmitRows
        submits={page.submits}
        none={page.nextCursor ? "None so far. The next page goes on looking." : "None."}
      />
      <NextPage
        href={page.nextCursor && withParams(listLink(filter), { cursor: page.nextCursor })}
      />
    </Layout>
  );
}

/** A filter in words. */
export function FilterLine({ filter }: { filter: Filter }): JSX.Element {
  const parts = (Object.keys(FILTER_NAMES) as (keyof Filter)[]).flatMap((name) => {
    const value = filter[name];
    if (value === undefined) return [];
    const text = name === "problem" ? problemName(value) : value;
    return (
      <span>
        {FILTER_NAMES[name]}:{" "}
        <strong>
          <Said text={text} />
        </strong>
      </span>
    );
  });
  return <p class="ids">{parts}</p>;
}

function FilterForm({ filter }: { filter: Filter }): JSX.Element {
  const { tenant, batch, code, jobStatus, ...kept } = filter;
  return (
    <form class="filters" action={PATHS.list} aria-label="Filter">
      {Object.entries({ tenant, batch, code }).map(([name, value]) => (
        <label>
          {FILTER_NAMES[name as keyof Filter]}
          <input name={name} value={value} autocapitalize="off" spellcheck={false} />
        </label>
      ))}
      <label>
        {FILTER_NAMES.jobStatus}
        <select name="job_status">
          <option value="">any</option>
          {JOB_STATUSES.map((status) => <option selected={status === jobStatus}>{status}</option>)}
        </select>
      </label>
      {Object.entries(filterParams(kept)).map(([name, value]) =>
        value && <input type="hidden" name={name} value={value} />
      )}
      <button type="submit">Filter</button>
    </form>
  );
}
