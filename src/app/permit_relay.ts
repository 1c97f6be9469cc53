// A relayed call reaches Sume with the owner's key, so a token gets only the routes that are listed.
import { refuse } from "../base/errors.ts";
import { jobsOf } from "../model/charges.ts";
import { type Caller, may, type Permission, permit } from "../model/permissions.ts";
import type { Submits } from "./submits.ts";

/** What each of Sume's routes needs, as `METHOD path` without `/v1/`. Any other needs `manage`. */
const RULES: [route: RegExp, needs: Permission[]][] = [
  [/^GET (health|open\/catalog(\/.+)?)$/, ["read"]],
  [/^GET (jobs|format-runs|formats|models|assets|files|(open\/)?balance)(\/.+)?$/, [
    "read_workspace",
  ]],
  [/^POST (open\/estimate|generation\/admission-preview)$/, ["submit"]],
  [/^POST files\/(upload|generate-upload-url)$/, ["submit"]],
  // The sidecar does not know whose an asset is.
  [/^POST (jobs|assets)(\/.+)?$/, ["submit", "read_workspace"]],
];

/** A path about one job: what comes before its id, the id, and what is asked of it. */
const ABOUT_JOB = /^(\/v1\/.+?\/)([^/]+)(\/(?:status|result|events|cancel|webhook\/redeliver))?$/;
const JOB_ROOTS = ["/v1/jobs/", "/v1/format-runs/"];

/** Throws unless the caller may have this call relayed. It takes a path from `normalisePath`. */
export async function permitRelay(
  caller: Caller,
  method: string,
  pathAndQuery: string,
  submits: Submits,
): Promise<void> {
  if (may(caller, "manage")) return;
  const [path] = pathAndQuery.split("?");
  const isRead = method === "GET" || method === "HEAD";
  const route = `${isRead ? "GET" : method} ${path.slice("/v1/".length)}`;
  const needs = RULES.find(([pattern]) => pattern.test(route))?.[1] ?? ["manage"];
  if (needs.every((permission) => may(caller, permission))) return;

  const [, root, id] = isRead || method === "POST" ? ABOUT_JOB.exec(path) ?? [] : [];
  if (root && await hasJob(root, id, submits)) {
    return permit(caller, isRead ? "read" : "submit");
  }
  // Another tenant's job gets the same answer as one that does not exist.
  if (caller.tenant !== undefined && JOB_ROOTS.includes(root)) {
    throw refuse("not_found", "This token's tenant has no job with this id.");
  }
  for (const permission of needs) permit(caller, permission);
}

/** Whether the caller has this job, and Sume shows it under `root`. */
async function hasJob(
  root: string,
  id: string,
  submits: Submits,
): Promise<boolean> {
  const submit = await submits.findByJob(id);
  const job = submit && jobsOf(submit).find((job) => job.id === id);
  return !!job && (JOB_ROOTS.includes(root) || job.statusPath?.startsWith(root + id) === true);
}
