// The form in which two records are the same to the walk. It leaves out what only tells the past,
// such as the history, the sends and the errors, and reduces each time to whether it has run out.
import type { Stamp, Submit } from "../../src/model/submit.ts";
import type { Json } from "../support/mod.ts";
import { isOld, type World } from "./world.ts";

export function canonical(record: Submit | null, world: World) {
  const { now, credential } = world;
  const age = (stamp?: Stamp) =>
    stamp && `${+isOld(stamp.at, world)}${+(stamp.credential === credential)}`;
  return record?.attempts.map((attempt: Json) =>
    [
      attempt.number,
      attempt.state,
      attempt.request.fingerprint,
      attempt.request.body?.id,
      attempt.deadline && +(now < attempt.deadline),
      attempt.waiters?.length,
      attempt.stopped,
      attempt.edited,
      attempt.conflictUnder && +(attempt.conflictUnder === credential),
      attempt.halt,
      attempt.jobId,
      attempt.sending?.reserved,
      age(attempt.sending),
      age(attempt.doubt?.since),
      attempt.doubt?.streak,
      ...attempt.charges.map(({ job, state, role, since, waived }: Json) =>
        [job?.id, job?.status, state, role, role && isOld(since, world), waived].join(" ")
      ),
    ].join()
  ).join(";") ?? "";
}
