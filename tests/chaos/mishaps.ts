import type { Simulator } from "../../src/simulator/simulator.ts";
import type { App } from "./app.ts";
import type { Backups } from "./backups.ts";
import type { Callers } from "./callers.ts";
import type { Checker } from "./checker.ts";
import type { Fleet } from "./fleet.ts";
import type { Network } from "./network.ts";
import type { Machine, Process } from "./process.ts";
import { CLOCK_ERRORS_MS, type Mishap } from "./scenario.ts";
import type { World } from "./world.ts";

/** All that a mishap can strike. */
export interface Stage {
  world: World;
  sume: Simulator;
  app: App;
  network: Network;
  fleet: Fleet;
  callers: Callers;
  backups: Backups;
  checker: Checker;
}

const DOWNTIMES_MS = [40_000, 400_000, 2 * 3_600_000, 30 * 3_600_000];

export async function strike(stage: Stage, mishap: Mishap | undefined): Promise<void> {
  const { world, sume, fleet, network } = stage;
  const { clock, random, journal, scenario } = world;
  const process = random.pick(fleet.processes);
  if (!mishap || !process) return;
  if (mishap === "restore" && (!stage.backups.hasCopy || random.chance(0.2))) {
    return stage.backups.take();
  }
  const forMs = random.pick([500, 3000, 6000, 14_000]);
  if (mishap !== "freeze") journal.fault(mishap, `${process.name} ${forMs}`);
  switch (mishap) {
    case "crash":
      return process.kill();
    case "stop":
      return fleet.stop(process);
    case "freeze":
      return process.freeze(forMs);
    case "downtime":
      return await goDown(stage);
    case "restore":
      return await restore(stage, process);
    case "clock step":
      return stepClock(world, process.machine);
    case "store away": {
      const fromAll = !scenario.shared || random.chance(0.5);
      if (fromAll) fleet.storeAwayUntil = clock.now + forMs;
      for (const each of fromAll ? fleet.processes : [process]) {
        each.storeAwayUntil = clock.now + forMs;
      }
      return;
    }
    case "Sume down":
      return void (network.sumeDownUntil = clock.now + forMs);
    case "gateway in the way":
      return void (network.gatewayUntil = clock.now + forMs);
    case "app down":
      return void (stage.app.downUntil = clock.now + forMs);
    case "new Sume key":
      fleet.apiKey = `sume-key-${clock.steps}`;
      sume.configure({ apiKeys: random.chance(0.5) ? [fleet.apiKey] : [] });
      return fleet.stop(process);
    case "cancelled job":
      return stage.callers.cancel();
    case "forgotten keys":
      sume.forgetKeys();
      return stage.checker.keysForgotten();
  }
}

async function goDown({ world, fleet }: Stage): Promise<void> {
  const { clock, random, scenario } = world;
  const downMs = random.pick(DOWNTIMES_MS);
  fleet.downUntil = clock.now + downMs;
  for (const process of fleet.processes) {
    if (random.chance(0.3)) process.freeze(downMs + random.spread(20_000));
    else process.kill();
    // A machine may come back with its clock where it stopped.
    if (scenario.mishaps.includes("clock step") && random.chance(0.6)) {
      setClock(world, process.machine, -downMs);
    }
  }
  await clock.sleep(downMs);
}

/** The store is lost. By the time that a copy is in its place, nothing is on its way any more. */
async function restore(
  { world, fleet, network, backups, checker, callers }: Stage,
  last: Process,
): Promise<void> {
  const { clock, random, scenario } = world;
  const quietAt = Math.max(clock.now + 20_000, world.commitsLandBy, network.arrivesBy);
  const downMs = Math.max(quietAt - clock.now + 20_000, random.pick(DOWNTIMES_MS));
  fleet.downUntil = clock.now + downMs;
  for (const process of fleet.processes) process.kill();
  await clock.sleep(downMs - 1);
  // Only its age can show that a copy with no mark is out of date.
  const looksOld = backups.ageMs > scenario.keyWindowMs && !scenario.mishaps.includes("clock step");
  await backups.restore(!looksOld || random.chance(0.6), last);
  await clock.sleep(500);
  // The queues deliver again what they have not had acknowledged.
  if (random.chance(0.6)) checker.histories.forEach(({ order }) => callers.act(order));
}

/** The clock goes wrong, or is put right. It is often put right again a while later. */
function stepClock(world: World, machine: Machine): void {
  const { clock, random } = world;
  setClock(world, machine, machine.offsetMs === 0 ? random.pick(CLOCK_ERRORS_MS) : 0);
  if (random.chance(0.5)) clock.after(random.spread(120_000), () => setClock(world, machine, 0));
}

function setClock(world: World, machine: Machine, offsetMs: number): void {
  world.journal.note(`the clock of ${machine.name} is now off by ${offsetMs} ms`);
  world.clockIsOff(machine.offsetMs = offsetMs);
}
