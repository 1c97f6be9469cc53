import type { Simulator } from "../../src/simulator/simulator.ts";
import { assert } from "./assert.ts";

/** Sume charged `key` once, for the job that `got` names: an answer from `ask`, or a submit. */
export function assertOneCharge(
  sume: Simulator,
  key: string,
  got: { jobId?: string; text?: string; job?: { id: string } },
): void {
  const jobId = got.jobId ?? got.job?.id;
  assert(jobId, `No job for ${key} in ${got.text ?? JSON.stringify(got)}`);
  assert.deepEqual(sume.charges(key).map((charge) => charge.jobId), [jobId]);
}
