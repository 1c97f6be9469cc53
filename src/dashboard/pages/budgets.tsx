// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { BudgetState, CallerApp } from "../../app.ts";
import type { BudgetKind, Standing } from "../../model/budget.ts";
import { PERIODS } from "../../model/calendar.ts";
import { counted, dollars, number, utc } from "../format.ts";
import { linkTo, PATHS } from "../links.ts";
import type { Fields } from "../query.ts";
import { Field } from "./field.tsx";
import { Layout } from "./layout.tsx";
import { PAGE_SIZE } from "./list.tsx";
import { ActionLink, Bar, NextPage, Said, Section } from "./parts.tsx";

/** The default budget has a standing for every tenant, so only the fullest are shown. */
const STANDINGS_SHOWN = 12;
const PRESENT = { hour: "this hour", day: "today", month: "this month" };

export async function budgetsPage({ workspace }: CallerApp, query: Fields): Promise<JSX.Element> {
  const { tenant } = query;
  const [budgets, waiting] = await Promise.all([
    workspace.budgets(tenant),
    workspace.countWaiting("budget"),
  ]);
  const skipped = Math.max(Math.floor(Number(query.skip)) || 0, 0);
  const end = skipped + PAGE_SIZE;
  const none = tenant === undefined
    ? "No budget is set, so the sidecar caps no spend."
    : "This tenant has no budget of its own, and there is no default.";
  return (
    <Layout title="Budgets" refresh="slow">
      <div>
        <h1>Budgets</h1>
        <p class="quiet">
          What is charged, held or possible counts as used.{" "}
          {waiting > 0 && `Waiting for room in a budget: ${counted(waiting, "submit")}.`}
        </p>
      </div>
      <div class="buttons">
        {!workspace.budget("workspace") && (
          <ActionLink
            action="set_budget"
            params={{ kind: "workspace" }}
            label="Set one for the workspace"
          />
        )}
        {!workspace.budget("default") && (
          <ActionLink
            action="set_budget"
            params={{ kind: "default" }}
            label="Set a default for tenants"
          />
        )}
        <ActionLink
          action="set_budget"
          params={{ kind: "tenant", tenant }}
          label="Set one for a tenant"
        />
      </div>
      <form class="filters" action={PATHS.budgets} aria-label="One tenant's budget">
        <Field name="tenant" value={tenant} />
        <button type="submit">Show</button>
      </form>
      <div class="stack">
        {budgets.length === 0 && <p class="card empty">{none}</p>}
        {budgets.slice(skipped, end).map((budget) => <Budget budget={budget} />)}
      </div>
      <NextPage href={budgets.length > end ? linkTo("budgets", { skip: end }) : null} />
    </Layout>
  );
}

export function BudgetTitle(
  { kind, tenant = "" }: { kind: BudgetKind; tenant?: string },
): JSX.Element {
  if (kind === "tenant") {
    return (
      <>
        Tenant <Said text={tenant} />
      </>
    );
  }
  return (
    <>{kind === "workspace" ? "The whole workspace" : "Each tenant with no budget of its own"}</>
  );
}

/** Such as "$5.00 each day, $100.00 each month". */
export function limitsInWords({ limits }: BudgetState): string {
  return PERIODS.toReversed().flatMap((period) => {
    const micros = limits[period];
    return micros === undefined ? [] : `${dollars(micros)} each ${period}`;
  }).join(", ");
}

function Budget({ budget }: { budget: BudgetState }): JSX.Element {
  const { kind, tenant, standings } = budget;
  const params = { kind, tenant };
  const whose = `the budget of ${
    tenant ?? (kind === "default" ? "other tenants" : "the workspace")
  }`;
  const fullest = standings.toSorted((a, b) => shareOf(b) - shareOf(a)).slice(0, STANDINGS_SHOWN);
  return (
    <Section
      title={<BudgetTitle kind={kind} tenant={tenant} />}
      aside={
        <span class="links">
          <ActionLink
            action="set_budget"
            params={params}
            label="Change"
            name={`Change ${whose}`}
            small
          />
          <ActionLink
            action="remove_budget"
            params={params}
            label="Remove"
            name={`Remove ${whose}`}
            small
          />
        </span>
      }
    >
      <ul class="card padded meters">
        {kind === "default" && <li>{limitsInWords(budget)}.</li>}
        {fullest.map((standing) => <Meter standing={standing} />)}
        {standings.length > fullest.length && (
          <li class="quiet">
            The other {number(standings.length - fullest.length)} have more room.
          </li>
        )}
      </ul>
    </Section>
  );
}

function Meter({ standing }: { standing: Standing }): JSX.Element {
  const { limit, tenant, used, unpriced, resetsAt } = standing;
  const share = shareOf(standing);
  return (
    <li>
      <div class="heading">
        <span>
          {limit.budget === "default" && (
            <>
              <Said text={tenant ?? "No tenant"} />
              {": "}
            </>
          )}
          <strong>{dollars(used)}</strong> of {dollars(limit.micros)} used {PRESENT[limit.period]}
          {unpriced > 0 && `, and ${counted(unpriced, "job")} with no amount yet`}
        </span>
        <span class="quiet">{resetsAt !== null && `Resets ${utc(resetsAt)}`}</span>
      </div>
      <Bar whole={1} parts={[[share >= 1 ? "bad" : "busy", share]]} />
    </li>
  );
}

function shareOf({ limit, used }: Standing): number {
  return limit.micros === 0 ? 1 : used / limit.micros;
}
