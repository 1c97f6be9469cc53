// What a results file says about one submit, whether the sidecar writes it or the command line.
import { objectOf } from "../base/json.ts";
import { readUsd, toUsd } from "../base/money.ts";
import type { DetailView } from "./answers.ts";

export const RESULT_COLUMNS = [
  "state",
  "job_id",
  "job_status",
  "cost_usd",
  "url",
  "error",
] as const;

export type ResultRow = Record<typeof RESULT_COLUMNS[number], string | null>;

export function resultRow({ state, job, error, reason, charges }: DetailView): ResultRow {
  const amounts = charges.filter(({ state }) => state !== "refunded").map(({ usd }) =>
    readUsd(usd)
  );
  const urls = job?.artifacts?.map((artifact) => objectOf(artifact).url) ?? [];
  return {
    state,
    job_id: job?.id ?? null,
    job_status: job?.status ?? null,
    // An unknown amount is never shown as zero.
    cost_usd: amounts.every((micros) => micros !== null)
      ? toUsd(amounts.reduce((sum, micros) => sum + micros, 0))
      : null,
    url: urls.filter((url) => typeof url === "string").join(" ") || null,
    error: reason ?? errorText(job?.error ?? error),
  };
}

/** Sume's errors have no sure shape. */
export function errorText(error: unknown): string | null {
  if (error === undefined || error === null) return null;
  if (typeof error === "string") return error;
  const { code, message } = objectOf(error);
  return [code, message].filter((part) => typeof part === "string").join(": ") ||
    JSON.stringify(error);
}
