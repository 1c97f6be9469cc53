import { Command, InvalidArgumentError } from "commander";
import { CALLERS, type Load, ROUNDS } from "./plan.ts";
import { type Contender, CONTENDERS, runLoad } from "./run_load.ts";

const NAMES: Record<Contender, string> = {
  "sidecar": "sume-once",
  "stable-key": "Retry loop, stable key, no store",
  "new-key": "Retry loop, new key for each try",
};

const METHOD = `
The load is the same for all three. ${CALLERS} callers send every request twice, as an at-least-once
queue might, and repeat a copy until it is answered. Two thirds of the requests wait for the receipt;
a third are handed over, and their callers leave at the 202. One request in 20 meets a fault at Sume,
three in five of those after the charge. The process that sends is killed with SIGKILL and started
again. ${ROUNDS} times, with no send under way, Sume forgets its keys, and 1 request in 100 comes again.

Ten tenants each have a budget that is exactly enough for their requests. An eleventh, a runaway loop,
adds one request to every 20, and its budget pays for half of them. The retry loops have no budgets.

Charged twice: Sume created more than one job for the request ("late": only once it had forgotten the
key). Lost: Sume created none ("waiting": though the caller waited for the receipt). Both are counted
at the simulator. Parked: the sidecar stopped sending and shows the request to an operator. Over
budget: what Sume charged beyond the budgets. Books off by: the sidecar's GET /spend against Sume's
ledger, tenant by tenant.`;

function wholeNumber(text: string): number {
  if (!/^\d+$/.test(text)) throw new InvalidArgumentError("It must be a whole number.");
  return Number(text);
}

const command = new Command("deno task crash")
  .description("Counts double charges, lost requests and overspending under faults and SIGKILLs")
  .option("--requests <n>", "logical requests", wholeNumber, 10_000)
  .option("--kills <n>", "SIGKILLs for each contender", wholeNumber, 20)
  .option("--seed <n>", "picks the faults, the repeats and the kills", wholeNumber, 1)
  .addHelpText("after", METHOD)
  .parse(Deno.args, { from: "user" });
const load = command.opts<Load>();
if (load.kills > load.requests) command.error("--kills must be at most --requests.");

console.log(`${load.requests} requests, ${load.kills} SIGKILLs each, seed ${load.seed}\n`);
console.log(
  "| Through | Charged twice (late) | Lost (waiting) | Parked | Over budget | Books off by | Jobs | Sends | Calls | Kills | Seconds |",
);
console.log(`|${" --- |".repeat(11)}`);
for (const contender of CONTENDERS) {
  const startedAt = performance.now();
  const tally = await runLoad(contender, load);
  const cells = [
    NAMES[contender],
    `${tally.chargedTwice} (${tally.chargedTwiceLate})`,
    `${tally.lost} (${tally.lostWaiting})`,
    contender === "sidecar" ? tally.parked : "-",
    `$${tally.overBudgetUsd.toFixed(2)}`,
    tally.booksOffUsd === null ? "-" : `$${tally.booksOffUsd.toFixed(2)}`,
    tally.charges,
    tally.sends,
    tally.calls,
    tally.kills,
    Math.round((performance.now() - startedAt) / 1000),
  ];
  console.log(`| ${cells.join(" | ")} |`);
  const faults = tally.chargedTwice + tally.lost + tally.overBudgetUsd + (tally.booksOffUsd ?? 0);
  if (contender === "sidecar" && faults > 0) Deno.exitCode = 1;
}
console.log(METHOD);
