import { Command, InvalidArgumentError } from "commander";
import { Coverage } from "./coverage.ts";
import { modelDisk, realDisk } from "./disk.ts";
import { nameOf } from "./journal.ts";
import { simulate } from "./simulate.ts";

function wholeNumber(least: number) {
  return (text: string): number => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
  };
}

const options = new Command("deno task chaos")
  .description("Runs sidecars under seeded faults in virtual time, and checks the nine promises.")
  .option("--seeds <count>", "how many seeds to run", wholeNumber(1), 1000)
  .option("--from <seed>", "the first of them", wholeNumber(0), 1)
  .option("--seed <seed>", "run one seed, and print its trace", wholeNumber(0))
  .option("--real-kv", "use a real Deno KV in place of the faster model")
  .option("--until <text>", "stop at the first failure whose line has this text")
  .parse(Deno.args, { from: "user" })
  .opts();

const [first, count] = options.seed === undefined
  ? [options.from, options.seeds]
  : [options.seed, 1];
const coverage = new Coverage();
const startedAt = performance.now();
let [runs, failures] = [0, 0];
while (runs < count) {
  const seed = first + runs++;
  const journal = await simulate(seed, options.realKv ? await realDisk() : modelDisk());
  coverage.add(journal.counts);
  if (options.seed !== undefined) console.log(journal.trace.join("\n"));
  if (!journal.violation) continue;
  failures++;
  const { rule, message } = journal.violation;
  const line = `seed ${seed} breaks ${nameOf(rule)}: ${message}`;
  console.log(line);
  if (options.until && line.includes(options.until)) break;
}
const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
console.log(`\n${coverage}\n\n${runs} seeds from ${first} in ${seconds} s: ${failures} failed`);
if (failures > 0) {
  console.log("For the trace of one: deno task chaos --seed SEED");
  Deno.exitCode = 1;
}
