import { Argument, Command, InvalidArgumentError, Option } from "commander";
import { cpus, totalmem } from "node:os";
import { CONTENDERS, type Options } from "./options.ts";
import { runIsolated } from "./rig/isolation.ts";
import { Rig } from "./rig/rig.ts";
import { agents } from "./scenarios/agents.ts";
import { backlog } from "./scenarios/backlog.ts";
import { capacity } from "./scenarios/capacity.ts";
import { compare } from "./scenarios/compare.ts";
import { drain } from "./scenarios/drain.ts";
import { followed } from "./scenarios/followed.ts";
import { footprint } from "./scenarios/footprint.ts";
import { migration } from "./scenarios/migration.ts";
import { million } from "./scenarios/million.ts";
import { pages } from "./scenarios/pages.ts";
import { paths } from "./scenarios/paths.ts";
import { shared } from "./scenarios/shared.ts";
import { sheet } from "./scenarios/sheet.ts";
import { sizes } from "./scenarios/sizes.ts";
import { spend } from "./scenarios/spend.ts";
import { tenants } from "./scenarios/tenants.ts";
import { installRestate } from "./servers/restate.ts";

const SCENARIOS: Record<string, (options: Options) => Promise<void>> = {
  compare,
  followed,
  footprint,
  drain,
  backlog,
  capacity,
  tenants,
  million,
  migration,
  pages,
  sizes,
  spend,
  paths,
  agents,
  shared,
  sheet,
};

function whole(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number above 0.");
  return Number(text);
}

function contenders(text: string): string[] {
  const names = text.split(",");
  if (names.some((name) => !CONTENDERS.some((known) => known === name))) {
    throw new InvalidArgumentError(`Choose from ${CONTENDERS.join(",")}.`);
  }
  return CONTENDERS.filter((known) => names.includes(known));
}

async function run(names: string[], options: Options): Promise<number> {
  if (names.includes("compare") && options.contenders.includes("restate") && !options.isolated) {
    await installRestate(options);
    return await runIsolated();
  }
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
  console.log(`Deno ${Deno.version.deno}, ${cpus().length} x ${cpus()[0].model}, ${memory}`);
  let code = 0;
  for (const name of names) {
    console.log(`\n## ${name}`);
    code |= await SCENARIOS[name](options).then(() => 0, fail);
  }
  return code;
}

function fail(error: Error): number {
  console.error(`FAILED: ${error instanceof SuppressedError ? error.suppressed : error.message}`);
  return 1;
}

const program = new Command("deno task bench")
  .description(
    "Measures the sidecar on loopback. Needs Linux, wrk, nginx, curl and ps. Tables go to stdout and " +
      "progress to stderr. Exits with 1 when an answer or a count of sends is wrong; a missed " +
      "target is only marked. Stores go under TMPDIR, which should be a real disk.",
  )
  .addArgument(new Argument("[scenario...]", "default: all").choices(Object.keys(SCENARIOS)))
  .option("-s, --seconds <n>", "length of each timed load", whole, 10)
  .option("-r, --rounds <n>", "repeats, of which the median is reported", whole, 3)
  .addOption(
    new Option(
      "-k, --keys <style>",
      "UUIDs, or rising order numbers",
    )
      .choices(["order", "random"]).default("random"),
  )
  .option("-c, --contenders <list>", "compare: whom to run", contenders, [...CONTENDERS])
  // Restate's handler gains a fifth in speed between 5 s and 15 s of load.
  .option(
    "-w, --warmup <seconds>",
    "compare, agents, shared: load before the timing starts",
    whole,
    15,
  )
  .option(
    "--against <commit>",
    "compare: also run the sidecar as it was at this git commit; release 0.1.0 is de3d66c",
  )
  .option("--node <program>", "compare: Node 22 or later, for Restate's SDK", "node")
  .option("--window <seconds>", "drain, backlog: length of a rate limit's window", whole, 60)
  .option("--writes <n>", "drain, backlog: writes allowed in a window", whole, 1200)
  .option("--windows <n>", "drain: windows to measure", whole, 3)
  .option("--queued <n>", "backlog, capacity, tenants, sheet: submits to queue", whole, 100_000)
  .option(
    "--places <list>",
    "capacity: Sume's running places",
    (text) => text.split(",").map(whole),
    [2, 10, 40],
  )
  .option("--tenants <n>", "tenants: how many share the backlog", whole, 10_000)
  .option("--records <n>", "million, migration, pages: records to store", whole, 1_000_000)
  .option("--transfer <MiB>", "sizes: length of the relayed upload and download", whole, 1024)
  .option("--jobs <n>", "paths: jobs to finish by webhook and by polling", whole, 10_000)
  .option("--denokv <program>", "shared: the denokv server", "denokv")
  .option(
    "--deno-flag <flag>",
    "a further flag for the sidecar's `deno run`, such as a profiler's; repeatable",
    (flag, flags: string[]) => [...flags, flag],
    [],
  )
  .option("--keep", "keep the folders with the stores, logs and profiles", false)
  .addOption(new Option("--isolated").default(false).hideHelp())
  .parse();

for (const signal of ["SIGINT", "SIGTERM"] as const) {
  Deno.addSignalListener(signal, () => Rig.closeAll().finally(() => Deno.exit(130)));
}
const names = program.args.length > 0 ? program.args : Object.keys(SCENARIOS);
Deno.exit(await run(names, program.opts<Options>()).catch(fail));
