// The answer to "was it charged?" in a person's words. It is made from `charges` and nothing else.
import type { Charge } from "../model/charge.ts";
import { chargesOf } from "../model/charges.ts";
import { latest, type Submit } from "../model/submit.ts";
import { capitalised, counted, dollars } from "./format.ts";

export interface ChargeWords {
  answer: "yes" | "no" | "maybe";
  /** Such as "Charged $0.40 for 1 job, and there may be another job". */
  headline: string;
}

export function chargeOf(submit: Submit): ChargeWords {
  const [charges, { state }] = [chargesOf(submit), latest(submit)];
  if (charges.length === 0) {
    const headline = state === "queued" ? "Not charged yet: no job" : "Not charged: no job";
    return { answer: "no", headline };
  }
  const { charged, held, refunded, possible } = Object.groupBy(charges, ({ state }) => state);
  const known = [
    charged && forJobs("charged", charged),
    held && forJobs("held", held),
    refunded && forJobs("refunded", refunded),
  ].filter((part) => part !== undefined).join(", ");
  if (!possible) return { answer: charged || held ? "yes" : "no", headline: capitalised(known) };
  const [one, many] = known ? ["another job", "more job"] : ["a job", "job"];
  const doubt = `there may be ${possible.length === 1 ? one : counted(possible.length, many)}`;
  return { answer: "maybe", headline: capitalised(known ? `${known}, and ${doubt}` : doubt) };
}

function forJobs(verb: string, charges: Charge[]): string {
  const amounts = charges.map(({ micros }) => micros).filter((micros) => micros !== null);
  const sum = dollars(amounts.reduce((total, micros) => total + micros, 0));
  const amount = amounts.length === charges.length
    ? sum
    : amounts.length === 0
    ? "an unknown amount"
    : `at least ${sum}`;
  return `${verb} ${amount} for ${counted(charges.length, "job")}`;
}
