import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp } from "../../app.ts";
import { refuse } from "../../base/errors.ts";
import { BUDGET_KINDS } from "../../model/budget.ts";
import { PERIODS } from "../../model/calendar.ts";
import { toUsd } from "../../base/money.ts";
import { counted, dollars } from "../format.ts";
import { PATHS } from "../links.ts";
import { BudgetTitle, limitsInWords } from "../pages/budgets.tsx";
import { Field } from "../pages/field.tsx";
import { type Fields, oneOf, required } from "../query.ts";
import { type Action, done, type Offer, type Stake } from "./action.ts";

const back = PATHS.budgets;
const SHORTEST_FIRST = PERIODS.toReversed();

export const setBudget: Action = async (app, query, form) => {
  const kind = oneOf(query, "kind", BUDGET_KINDS);
  const asksForTenant = kind === "tenant" && query.tenant === undefined;
  const name = kind === "tenant" ? { tenant: query.tenant ?? form?.tenant ?? "" } : kind;
  const limits = app.workspace.budget(name)?.limits ?? {};
  const shown: Fields = form ??
    Object.fromEntries(Object.entries(limits).map(([period, m]) => [`${period}_usd`, toUsd(m)]));
  const waiting = await waitingForRoom(app);
  return {
    label: "Set the budget",
    details: (
      <>
        {asksForTenant ? <Field name="tenant" value={form?.tenant} required /> : (
          <p>
            <strong>
              <BudgetTitle kind={kind} tenant={query.tenant} />
            </strong>
          </p>
        )}
        <p>
          Amounts are in dollars, and replace all the limits that it has. Leave one empty for no
          limit. Days and months are those of {app.spending.timeZone}.
        </p>
        {SHORTEST_FIRST.map((period) => (
          <Field
            key={period}
            name={`${period}_usd`}
            value={shown[`${period}_usd`]}
            inputmode="decimal"
          />
        ))}
        {waiting.note}
      </>
    ),
    ...waiting.offer,
    back,
    async run() {
      const given = PERIODS.map((
        period,
      ) => [`${period}_usd`, shown[`${period}_usd`]?.trim() || null]);
      if (given.every(([, usd]) => usd === null)) {
        throw refuse("invalid_request", "Fill in at least one limit.");
      }
      const set = await app.controls.setBudget(name, Object.fromEntries(given));
      return done(back, `The budget is set: ${limitsInWords(set)}.`);
    },
  };
};

export const removeBudget: Action = async (app, query) => {
  const kind = oneOf(query, "kind", BUDGET_KINDS);
  const name = kind === "tenant" ? { tenant: required(query, "tenant") } : kind;
  const removed = done(back, "The budget is removed.");
  if (!app.workspace.budget(name)) return removed;
  const waiting = await waitingForRoom(app);
  return {
    label: "Remove the budget",
    details: (
      <>
        <p>
          <strong>
            <BudgetTitle kind={kind} tenant={query.tenant} />
          </strong>
        </p>
        <p>Its limits end at once. Any other budget that covers the same spend still holds.</p>
        {waiting.note}
      </>
    ),
    ...waiting.offer,
    costs: true,
    back,
    run: async () => (await app.controls.removeBudget(name), removed),
  };
};

/** What more room in a budget could release. */
async function waitingForRoom(
  app: CallerApp,
): Promise<{ note: JSX.Element | null; offer: Pick<Offer, "costs" | "stake"> }> {
  const { count, priced, micros } = await app.controls.forecastOverBudget();
  const stake: Stake = { count, micros };
  if (count === 0) return { note: null, offer: { stake } };
  const cost = priced === 0 ? "of unknown price" : `worth about ${dollars(micros)}`;
  const note = (
    <p>
      Waiting for room in a budget: {counted(count, "submit")},{" "}
      {cost}. What then fits is sent and charged.
    </p>
  );
  return { note, offer: { costs: true, stake } };
}
