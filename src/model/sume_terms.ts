// The words of Sume's API that are part of the sidecar's own, for the front ends. All are pure.
export { ID_PATTERN, idOf, isDead, isTerminal, JOB_STATUSES } from "../sume/answer.ts";
export {
  isFreePost,
  jobPath,
  looksLikeSumeRoute,
  makesJob,
  normalisePaidPath,
  normalisePath,
} from "../sume/paths.ts";
export { type Scope, SCOPES, WAIT_REASONS, type WaitReason } from "../sume/traffic.ts";
