// The actions on all the submits that match a filter.
import { asksForStopped, selectionOf, wholeBatch } from "../../model/selection.ts";
import type { Filter } from "../../model/filter.ts";
import { counted, dollars, number } from "../format.ts";
import { linkTo, listLink } from "../links.ts";
import { FilterLine } from "../pages/list.tsx";
import { readFilter, required } from "../query.ts";
import { type Action, done } from "./action.ts";

export const withdrawList: Action = async (app, query) => {
  const filter = readFilter(query);
  const selection = selectionOf(undefined, filter);
  const back = pageOf(filter);
  const { count, chargedMicros, heldMicros, unknownCosts } = await app.controls.forecastWithdrawal(
    filter,
  );
  // Withdrawing a whole batch also refuses what is still to come.
  if (count === 0 && wholeBatch(filter) === undefined) {
    return done(back, "Nothing here is left to withdraw.", "warn");
  }
  return {
    label: `Withdraw ${counted(count, "submit")}`,
    details: (
      <>
        <FilterLine filter={filter} />
        <p>
          Stops {counted(count, "submit")}{" "}
          that Sume has not accepted. Jobs that Sume already has are not canceled. So far the list
          has {dollars(chargedMicros)} charged and {dollars(heldMicros)} held.
          {unknownCosts > 0 &&
            ` That leaves out ${counted(unknownCosts, "submit")} whose cost is not known.`}
        </p>
        {wholeBatch(filter) !== undefined && <p>Later submits to this batch are refused too.</p>}
      </>
    ),
    stake: { count, micros: 0 },
    back,
    async run() {
      const { withdrawn = 0, in_doubt: inDoubt = 0, too_late: tooLate = 0 } =
        (await app.submits.withdrawMany(selection)).counts;
      const parts = [
        `Withdrew ${counted(withdrawn, "submit")}.`,
        inDoubt > 0 && `${number(inDoubt)} had a send with no clear answer, and may have a job.`,
        tooLate > 0 && `Too late for ${number(tooLate)}, which Sume had accepted.`,
      ];
      return done(back, parts.filter(Boolean).join(" "), withdrawn < count ? "warn" : "good");
    },
  };
};

export const retryList: Action = async ({ workspace, controls }, query) => {
  const filter = readFilter(query);
  const back = pageOf(filter);
  const plan = await controls.planRetry(filter);
  const { count, micros, unpriced, leftOut, digest } = plan;
  const leftOutNote = leftOut === 0
    ? ""
    : `Left out: ${number(leftOut)} that were stopped or cannot be sent as they are.`;
  if (count === 0) return done(back, `Nothing here is left to retry. ${leftOutNote}`, "warn");
  const attempts = [...plan.keys].map(([attempt, keys]) =>
    `attempt ${attempt} for ${counted(keys.length, "submit")}`
  );
  const cost = unpriced === count
    ? "Their price is not known."
    : `That should cost about ${dollars(micros)}` +
      (unpriced > 0 ? `, and more for ${number(unpriced)} with no known price.` : ".");
  return {
    // After Back the list is planned afresh, so the button must show that it would now do more.
    label: `Retry ${counted(count, "submit")} as attempt ${[...plan.keys.keys()].join(" or ")}`,
    details: (
      <>
        <FilterLine filter={filter} />
        <p>
          Starts {attempts.join(", and ")}, each with its stored request and a new key. {cost}{" "}
          {leftOutNote}
        </p>
        {asksForStopped(filter) && (
          <p>These did not fail. They were stopped, by a person or because their callers left.</p>
        )}
        {workspace.pause("account") && (
          <p>The account is paused, so one goes first. The others follow only if Sume takes it.</p>
        )}
      </>
    ),
    costs: true,
    stake: { count, micros, mark: digest },
    back,
    async run() {
      const { retried, stoppedByAccount } = await controls.runRetry(plan);
      const started = `Started a new attempt for ${number(retried)} of ${
        counted(count, "submit")
      }.`;
      if (stoppedByAccount) {
        return done(back, `${started} The account is still paused, so no other was tried.`, "warn");
      }
      return retried === count
        ? done(back, started)
        : done(back, `${started} The others had changed, or were refused.`, "warn");
    },
  };
};

export const dismissList: Action = async ({ workspace, controls }, query) => {
  const problem = required(query, "problem");
  const count = await workspace.countProblem(problem);
  if (count === 0) return done(linkTo("overview"), "None of these is left to dismiss.");
  return {
    label: `Dismiss ${counted(count, "submit")}`,
    details: (
      <>
        <FilterLine filter={{ problem }} />
        <p>
          Takes them out of "Needs a person". Nothing is sent. They can still be found, and retried.
        </p>
      </>
    ),
    stake: { count, micros: 0 },
    back: listLink({ problem }),
    run: async () =>
      done(
        linkTo("overview"),
        `Dismissed ${counted(await controls.dismissAll(problem), "submit")}.`,
      ),
  };
};

function pageOf(filter: Filter): string {
  const name = wholeBatch(filter);
  return name === undefined ? listLink(filter) : linkTo("batch", { name });
}
