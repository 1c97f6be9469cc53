import { MINUTE, SECOND } from "../../support/virtual_rig.ts";
import type { Options } from "../options.ts";
import { atLeast, atMost, figure, printTable, progress } from "../rig/report.ts";
import { type Figures, shareWorkspace, type Workspace } from "../rig/shared_workspace.ts";

const VARIANTS: Record<string, Partial<Workspace>> = {
  "limits stated": {},
  "no limits stated": { sume: { generationLimits: false } },
  "Open's 400": { sume: { generationLimits: false, queueFullCode: "concurrency_limit_reached" } },
  "another program": { othersShare: 0.25 },
  "three replicas": { replicas: 3 },
  "answers of 10 to 30 s": { sume: { submitMs: [10 * SECOND, 30 * SECOND] } },
};

/** These are run with short jobs only, where an answer takes as long as its job. */
const SHORT_JOB_VARIANTS: Record<string, Partial<Workspace>> = {
  "answers of 10 s": { sume: { submitMs: 10 * SECOND } },
  "answers of 10 s, no limits stated": { sume: { submitMs: 10 * SECOND, generationLimits: false } },
};

/** Each case measures at least this many jobs, and this many job lengths. */
const JOBS = 300;
const LENGTHS = 20;

/** How Sume's running places are shared while one tenant's batch runs. Time is virtual. */
export async function capacity(options: Options): Promise<void> {
  const cases: [string, Workspace][] = [];
  for (const [variant, settings] of Object.entries({ ...VARIANTS, ...SHORT_JOB_VARIANTS })) {
    for (const jobMs of variant in VARIANTS ? [10 * SECOND, 2 * MINUTE] : [10 * SECOND]) {
      for (const places of options.places) {
        const lengths = Math.max(LENGTHS, JOBS / places);
        cases.push([variant, { places, jobMs, lengths, ...settings }]);
      }
    }
  }
  const rows = options.queued;
  if (options.places.includes(10)) {
    cases.push([`${figure(rows)} rows`, { places: 10, jobMs: 10 * SECOND, lengths: 30, rows }]);
  }

  for (const contender of ["sidecar", "retry loop"] as const) {
    const table = [[
      contender,
      "places",
      "job, s",
      "callers turned away",
      "a caller's result",
      "another tenant's order",
      "places in use",
      "sends refused",
      "with the warm-up",
    ]];
    for (const [variant, workspace] of cases) {
      const figures = await shareWorkspace(contender, workspace);
      const [places, seconds] = [workspace.places, workspace.jobMs / SECOND];
      progress(`${contender}, ${variant}`, { places, seconds, ...figures });
      const cells = contender === "sidecar" ? judged(figures) : plain(figures);
      table.push([
        variant,
        `${places}`,
        `${seconds}`,
        ...cells,
        `${figure(figures.refusedInAll)}%`,
      ]);
    }
    printTable(table);
  }
}

function judged(figures: Figures): string[] {
  if (figures.ordersLeft > 0) throw new Error(`${figures.ordersLeft} orders were starved.`);
  return [
    atMost(figures.turnedAway, 0, "%"),
    atMost(figures.callerTime, 2),
    atMost(figures.orderTime, 2.5),
    atLeast(figures.placesUsed, 95, "%"),
    atMost(figures.refused, 2, "%"),
  ];
}

function plain(figures: Figures): string[] {
  return [
    `${figure(figures.turnedAway)}%`,
    figure(figures.callerTime),
    `${figures.ordersLeft > 0 ? "over " : ""}${figure(figures.orderTime)}`,
    `${figure(figures.placesUsed)}%`,
    `${figure(figures.refused)}%`,
  ];
}
