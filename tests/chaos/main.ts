import { Command, InvalidArgumentError, Option } from "commander";
import { Coverage } from "./coverage.ts";
import { modelDisk, realDisk } from "./disk.ts";
import { nameOf } from "./journal.ts";
import { simulate } from "./simulate.ts";
import { inWorkers, type Outcome } from "./workers.ts";

function wholeNumber(least: number) {
  return (text: string): number => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number, ${least} or more.`);
  };
}

function firstSeed(text: string): number {
  return text === "random" ? Math.floor(Math.random() * 900_000_000) : wholeNumber(0)(text);
}

const options = new Command("deno task chaos")
  .description("Runs sidecars under seeded faults in virtual time, and checks the nine promises.")
  .option("--seeds <count>", "how many seeds to run", wholeNumber(1), 1000)
  .option("--from <seed>", 'the first of them, or "random"', firstSeed, 1)
  .option("--workers <count>", "how many processes share the seeds", wholeNumber(1), 1)
  .addOption(new Option("--share <number>").argParser(wholeNumber(0)).hideHelp())
  .option("--seed <seed>", "run one seed, and print its trace", wholeNumber(0))
  .option("--real-kv", "use a real Deno KV in place of the faster model")
  .option("--until <text>", "stop at the first failure whose line has this text")
  .parse(Deno.args, { from: "user" })
  .opts();

const [first, count] = options.seed === undefined
  ? [options.from, options.seeds]
  : [options.seed, 1];

async function* run(share = 0, shares = 1): AsyncGenerator<Outcome> {
  for (let seed = first + share; seed < first + count; seed += shares) {
    const journal = await simulate(seed, options.realKv ? await realDisk() : modelDisk())
      .catch((cause) => Promise.reject(new Error(`Seed ${seed} could not be run.`, { cause })));
    if (options.seed !== undefined) console.log(journal.trace.join("\n"));
    yield { seed, violation: journal.violation, counts: journal.counts };
  }
}

async function report(outcomes: AsyncIterable<Outcome>): Promise<void> {
  const coverage = new Coverage();
  const startedAt = performance.now();
  let [runs, failures] = [0, 0];
  if (count > 1) console.log(`Running seeds ${first} to ${first + count - 1}`);
  for await (const { seed, violation, counts } of outcomes) {
    runs++;
    coverage.add(counts);
    if (!violation) continue;
    failures++;
    const line = `seed ${seed} breaks ${nameOf(violation.rule)}: ${violation.message}`;
    console.log(line);
    if (options.until && line.includes(options.until)) break;
  }
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  console.log(`\n${coverage}\n\n${runs} seeds from ${first} in ${seconds} s: ${failures} failed`);
  if (failures > 0) {
    console.log("For the trace of one: deno task chaos --seed SEED");
    Deno.exitCode = 1;
  }
}

if (options.share !== undefined) {
  for await (const outcome of run(options.share, options.workers)) {
    console.log(JSON.stringify(outcome));
  }
} else if (options.workers > 1 && count > 1) {
  await report(inWorkers(options.workers, [`--from=${first}`]));
} else await report(run());
