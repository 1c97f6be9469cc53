import type { Submits } from "../../app.ts";
import type { JsonObject } from "../../base/json.ts";
import { isoTime } from "../../base/text.ts";
import { jobOf } from "../../model/charges.ts";
import { latestKey } from "../../model/keys.ts";
import { latest } from "../../model/submit.ts";
import { fields, PAGING, readQuery } from "../schemas.ts";

const Query = fields({ limit: PAGING.limit, starting_after: PAGING.cursor });

/** Stands in for Sume's list of jobs, which holds every tenant's, with one tenant's from the store. */
export async function ownJobs(
  submits: Submits,
  url: string,
): Promise<JsonObject> {
  const { limit, starting_after: cursor } = readQuery(Query, url);
  const page = await submits.list({ limit, cursor });
  const jobs = page.submits.flatMap((submit) => {
    const job = jobOf(submit);
    return !job ? [] : {
      id: job.id,
      status: job.status,
      model: latest(submit).request.model ?? null,
      idempotency_key: latestKey(submit),
      created_at: isoTime(submit.createdAt),
    };
  });
  return { data: { jobs, next_cursor: page.nextCursor ?? undefined } };
}
