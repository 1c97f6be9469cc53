import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp } from "../../app.ts";
import { type Failure, Refusal, refuse } from "../../base/errors.ts";
import { readDate } from "../../model/calendar.ts";
import { addSums, chargedIn, noSums, unpricedIn } from "../../model/sums.ts";
import type { ReportQuery, ReportRow } from "../../model/spend_report.ts";
import { counted, dollars, number } from "../format.ts";
import { linkTo, PATHS, withParams } from "../links.ts";
import type { Fields } from "../query.ts";
import { explain, fieldOf } from "../words.ts";
import { Field, MISTAKE_ID, WrongField } from "./field.tsx";
import { Layout } from "./layout.tsx";
import { Figures, Said, Section } from "./parts.tsx";
import { SpendChart } from "./spend_chart.tsx";

type Range = Pick<ReportQuery, "tenant"> & { from: string; to: string };

const USUAL_DAYS = 30;
const MOST_DAYS = 731;
const TENANTS_SHOWN = 50;

export async function spendPage({ spending }: CallerApp, query: Fields): Promise<JSX.Element> {
  const today = spending.today();
  const from = Temporal.PlainDate.from(today).subtract({ days: USUAL_DAYS - 1 }).toString();
  const range = { from: query.from ?? from, to: query.to ?? today, tenant: query.tenant };
  let content: Child;
  let mistake: Failure | undefined;
  try {
    const days = daysIn(range);
    const [byDay, byTenant] = await Promise.all([
      spending.report({ ...range, by: ["day"] }),
      spending.report({ ...range, by: ["tenant"] }),
    ]);
    content = <Report range={range} days={days} byDay={byDay} byTenant={byTenant} />;
  } catch (error) {
    if (!(error instanceof Refusal) || error.failure.status !== 400) throw error;
    mistake = error.failure;
  }
  return (
    <Layout title="Spend" refresh={mistake ? undefined : "slow"}>
      <div>
        <h1>Spend</h1>
        <p class="quiet">
          A charge belongs to the day of its first send, in{" "}
          {spending.timeZone}. Held is what Sume has set aside, or may have.
        </p>
      </div>
      <form class="filters" action={PATHS.spend} aria-label="Days and tenant">
        <WrongField.Provider value={mistake && fieldOf(mistake)}>
          <Field name="from" type="date" value={range.from} />
          <Field name="to" type="date" value={range.to} />
          <Field name="tenant" value={range.tenant} />
        </WrongField.Provider>
        <button type="submit">Show</button>
      </form>
      {mistake && <p id={MISTAKE_ID} class="notice bad" role="alert">{explain(mistake)}</p>}
      {content}
    </Layout>
  );
}

function daysIn({ from, to }: Range): string[] {
  const first = Temporal.PlainDate.from(readDate("from", from));
  const length = first.until(readDate("to", to)).days + 1;
  if (length < 1) throw refuse("invalid_request", "The first day is after the last day.");
  if (length > MOST_DAYS) throw refuse("invalid_request", "Choose at most two years.");
  return Array.from({ length }, (_, days) => first.add({ days }).toString());
}

function Report({ range, days, byDay, byTenant }: {
  range: Range;
  days: string[];
  byDay: ReportRow[];
  byTenant: ReportRow[];
}): JSX.Element {
  const total = byDay.reduce((sum, { sums }) => addSums(sum, sums), noSums());
  const largest = byTenant.toSorted((a, b) => b.sums.used - a.sums.used).slice(0, TENANTS_SHOWN);
  const csv = (by: string): string => withParams("/spend", { ...range, by, format: "csv" });
  const tenantName = ({ tenant }: ReportRow): Child =>
    tenant === null ? "No tenant" : (
      <a href={linkTo("spend", { ...range, tenant })}>
        <Said text={tenant} />
      </a>
    );
  return (
    <>
      <div>
        <Figures
          of={[
            ["Charged", dollars(chargedIn(total))],
            ["Held", dollars(total.held)],
            ["Refunded", dollars(total.refunded)],
            ["Jobs", number(total.jobs)],
          ]}
        />
        {unpricedIn(total) > 0 && (
          <p class="quiet">
            These sums leave out {counted(unpricedIn(total), "job")} with no known amount.
          </p>
        )}
      </div>
      <Section title="Each day" aside={<a href={csv("tenant,day")}>Download as CSV</a>}>
        <SpendChart days={days} rows={byDay} />
      </Section>
      <Section
        title="By tenant"
        aside={
          <>
            {byTenant.length > largest.length &&
              `The largest ${TENANTS_SHOWN} of ${number(byTenant.length)}. `}
            <a href={csv("tenant")}>Download every tenant</a>
          </>
        }
      >
        <Table heading="Tenant" rows={largest} name={tenantName} />
      </Section>
      <Section title="By day">
        <Table heading="Day" rows={byDay.toReversed()} name={({ day }) => day} />
      </Section>
    </>
  );
}

function Table({ heading, rows, name }: {
  heading: string;
  rows: ReportRow[];
  name: (row: ReportRow) => Child;
}): JSX.Element {
  if (rows.length === 0) return <p class="card empty">Nothing was spent on these days.</p>;
  return (
    <table class="card">
      <thead>
        <tr>
          {[heading, "Jobs", "Charged", "Held", "Refunded"].map((title) => (
            <th scope="col">{title}</th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => {
          const { jobs, held, refunded } = row.sums;
          const unpriced = unpricedIn(row.sums);
          return (
            <tr>
              <th scope="row">{name(row)}</th>
              <td data-title="Jobs">
                {number(jobs)}
                {unpriced > 0 && ` (${number(unpriced)} unpriced)`}
              </td>
              <td data-title="Charged">{dollars(chargedIn(row.sums))}</td>
              <td data-title="Held">{dollars(held)}</td>
              <td data-title="Refunded">{dollars(refunded)}</td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
