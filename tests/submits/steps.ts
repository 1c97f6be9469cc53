// Steps that many stories share. They speak only HTTP.
import { assert, BODY, type Json, PAID_PATH } from "../support/mod.ts";
import { MINUTE, type VirtualRig } from "../support/virtual_rig.ts";

/** Sume makes the job, and answers with an error that forbids a resend. */
export const UNSEEN_JOB = {
  kind: "error",
  code: "internal_error",
  retryable: false,
  when: "after",
} as const;
export const NO_LIST = { kind: "gateway", path: "/v1/jobs", forMs: 10 * MINUTE } as const;

export const pause = (rig: VirtualRig) => rig.call("/pauses/manual", undefined, {}, "PUT");
export const resume = (rig: VirtualRig) => rig.call("/pauses/manual", undefined, {}, "DELETE");
export const withdraw = (rig: VirtualRig, key: string) =>
  rig.call(`/submits/${key}/withdraw`, undefined, {}, "POST");
export const byContent = (rig: VirtualRig, key: string) =>
  rig.call(`/by-content${PAID_PATH}`, BODY, { "idempotency-key": key });

/** Leaves the submit `k` abandoned, with a job that Sume's list does not show for ten minutes. */
export async function abandonWithJob(rig: VirtualRig): Promise<void> {
  rig.sume.addFaults(UNSEEN_JOB, NO_LIST);
  await rig.submit("k");
  assert.equal((await rig.call("/submits/k/resolve", { abandon: true })).json.state, "withdrawn");
}

/** Ends the job that was last made under a key, and waits until the sidecar has read its end. */
export async function finish(rig: VirtualRig, key: string, status: "completed" | "failed") {
  rig.sume.finishJob(rig.sume.charges(key).at(-1)!.jobId, status);
  await rig.clock.sleep(MINUTE);
}

/** The keys of the jobs that Sume has not refunded, once anything that was due has been sent. */
export async function paidKeys(rig: VirtualRig): Promise<(string | null)[]> {
  await rig.clock.sleep(2 * MINUTE);
  return rig.sume.charges().filter(({ refunded }) => !refunded).map(({ key }) => key);
}

/** The jobs that a submit's charges name. */
export async function bookedJobs(rig: VirtualRig, key: string): Promise<(string | null)[]> {
  return (await rig.show(key)).charges.map(({ job_id }: Json) => job_id);
}

/** Runs a story with a second sidecar on the same store. */
export function withReplica(story: (rig: VirtualRig, replica: VirtualRig) => Promise<void>) {
  return async (rig: VirtualRig): Promise<void> => {
    const replica = rig.replica();
    await rig.restart();
    await replica.restart();
    await story(rig, replica).finally(() => replica.stop());
  };
}
