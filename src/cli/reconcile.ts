import type { Finding, ReconcileAnswer } from "../api/rest/reconcile_routes.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { count, note, report } from "./output.ts";
import { startProgress } from "./progress.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

interface Flags extends RemoteFlags {
  from?: string;
  adopt?: boolean;
}

/** Sume does not say how many jobs there are, so the bar shows how much of the time is covered. */
const BAR_STEPS = 1000;

/** Fails if it finds what a person should look into: a key with two jobs, or an unknown job. */
export async function reconcile(flags: Flags): Promise<ExitCode> {
  const { compared, findings } = await readAll(flags);
  const duplicates = duplicatesIn(findings);
  const counts = { corrected: 0, settled: 0, extra: 0, adopted: 0, unknown: 0 };
  for (const finding of findings) {
    const { outcome, job_id, job_status, usd, key } = finding;
    if (outcome === "agreed") continue;
    counts[outcome]++;
    const cost = usd === null ? "cost unknown" : `$${usd}`;
    const line = `${outcome.padEnd(9)}  ${job_id}  ${job_status}  ${cost}  ${key ?? "(no key)"}`;
    report(flags.json, finding, line);
  }
  for (const [key, jobIds] of duplicates) {
    const line = `${"duplicate".padEnd(9)}  ${jobIds.join(" ")}  ${key}`;
    report(flags.json, { outcome: "duplicate", key, job_ids: jobIds }, line);
  }
  const { corrected, settled, adopted, unknown } = counts;
  report(
    flags.json,
    { compared, ...counts, duplicates: duplicates.size },
    `Compared ${count(compared, "job")}: ${settled} settled, ${corrected} corrected, ` +
      `${adopted} adopted, ${unknown} unknown to the store, ` +
      `${count(duplicates.size, "key")} with two or more jobs.`,
  );
  if (unknown > 0 && !flags.adopt) note("To make the keys of unknown jobs replay, add --adopt.");
  return unknown + duplicates.size > 0 ? EXIT.failed : EXIT.done;
}

async function readAll(flags: Flags): Promise<Pick<ReconcileAnswer, "compared" | "findings">> {
  const { from, adopt } = flags;
  const remote = new Remote(flags);
  const startedAt = Date.now();
  const all = { compared: 0, findings: [] as Finding[] };
  using bar = startProgress("Reconciling", BAR_STEPS);
  let cursor: string | null | undefined;
  while (cursor !== null) {
    const body = JSON.stringify({ from, adopt, cursor });
    const step: ReconcileAnswer = await remote.call("/reconcile", { body });
    all.compared += step.compared;
    all.findings.push(...step.findings);
    cursor = step.next_cursor;
    if (step.reached === null) continue;
    const share = (startedAt - Date.parse(step.reached)) / (startedAt - Date.parse(step.from));
    bar.update(Math.max(0, Math.floor(share * BAR_STEPS)));
  }
  return all;
}

/** The jobs of each key that has several. Unknown ones can lie on different pages. */
function duplicatesIn(findings: Finding[]): Map<string, string[]> {
  const byKey = new Map<string, Set<string>>();
  for (const { outcome, key, job_id, job_status, duplicates = [] } of findings) {
    if (key === null) continue;
    const isUnknownAndPaid = outcome === "unknown" && !["failed", "canceled"].includes(job_status);
    const jobIds = [...byKey.get(key) ?? [], ...duplicates, ...isUnknownAndPaid ? [job_id] : []];
    byKey.set(key, new Set(jobIds));
  }
  return new Map([...byKey].filter(([, ids]) => ids.size > 1).map(([key, ids]) => [key, [...ids]]));
}
