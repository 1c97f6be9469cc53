// A success as the proxy shows it: Sume's own body, with the job as it was last known.
import { spans } from "../../base/json.ts";
import type { Job } from "../../model/charge.ts";
import { jobOf } from "../../model/charges.ts";
import { latestKey } from "../../model/keys.ts";
import { isTerminal, jobPath } from "../../model/sume_terms.ts";
import type { Success } from "../paid_call.ts";
import { type Edit, rewrite, withEdits } from "./rewrite.ts";

/** `base` is the sidecar's URL, as the caller named it. */
export function proxyReceipt(success: Success, upstream: string, base: string): string {
  const { receipt, replayed, submit } = success;
  const job = jobOf(submit);
  if (receipt === null) return receiptFromJob(success, base);
  const known = job?.seenAt === undefined ? receipt : withNews(receipt, job, success);
  return rewrite(known, upstream, base, replayed);
}

/** The members of `data`, and of `data.job`, that change as a job goes on. */
function newsOf(job: Job, { result }: Success): Record<"data" | "job", Record<string, unknown>> {
  const { status } = job;
  const { error = null, ...rest } = result ?? {};
  const isReady = status === "completed" && job.result !== undefined;
  return {
    data: { terminal: isTerminal(status), result_ready: isReady },
    job: { status, ...result && { result: isReady ? rest : null, error } },
  };
}

/** Only members that the receipt has are changed. Every other byte stays as Sume wrote it. */
function withNews(receipt: string, job: Job, success: Success): string {
  const news = newsOf(job, success);
  const data = receipt.trimStart().startsWith("{") ? spans(receipt).get("data") : undefined;
  if (!data || receipt[data.start] !== "{") return receipt;
  const inData = spans(receipt, data.start);
  const jobSpan = inData.get("job");
  // A Format run may have its status beside its id, with no `job` around them.
  const inJob = jobSpan && receipt[jobSpan.start] === "{" ? spans(receipt, jobSpan.start) : inData;
  const edits: Edit[] = [];
  for (const [members, values] of [[inData, news.data], [inJob, news.job]] as const) {
    for (const [name, value] of Object.entries(values)) {
      const span = members.get(name);
      if (span) edits.push([span, JSON.stringify(value)]);
    }
  }
  return withEdits(receipt, edits);
}

/** Stands in for a receipt that never arrived, or that retention has dropped. */
function receiptFromJob(success: Success, base: string): string {
  const { submit, replayed } = success;
  const job = jobOf(submit);
  if (!job) return JSON.stringify({ data: { idempotency_hit: replayed, job: null } });
  const news = newsOf(job, success);
  const urls = ["status", "result", "events", "cancel"]
    .map((name) => [`${name}_url`, base + jobPath(job.id, `/${name}`)]);
  return JSON.stringify({
    data: {
      request_id: job.id,
      idempotency_hit: replayed,
      ...news.data,
      job: { id: job.id, ...news.job, idempotency_key: latestKey(submit) },
      ...Object.fromEntries(urls),
      ...(job.statusPath ? { status_url: base + job.statusPath } : {}),
    },
  });
}
