// What a person can do to a submit. The service decides; this only offers and asks.
import type { Services } from "../api/services.ts";
import { readResolution } from "../api/rest/submit_routes.ts";
import { hasNoJobComing, isOpen, nextAttempt, type Submit } from "../submits/submit.ts";

export interface Action {
  label(submit: Submit): string;
  /** What will happen, shown before it is confirmed. */
  effect: string;
  /** Whether it can lead to a charge. */
  costs: boolean;
  isOffered(submit: Submit): boolean;
  run(submit: Submit, services: Services, jobId: string): Promise<unknown>;
}

const isParked = ({ state }: Submit): boolean => state === "parked";

export const ACTIONS = {
  withdraw: {
    label: () => "Withdraw",
    effect: "Stops sending. If a send is in doubt, the sidecar looks for its job first, and " +
      "parks the submit if it finds none. A job that Sume already has is not canceled.",
    costs: false,
    isOffered: (submit) => isOpen(submit) && !submit.stopped,
    run: ({ key }, { submits }) => submits.withdraw(key),
  },
  adopt: {
    label: () => "Adopt a job",
    effect: "If you found the job at Sume, give its id. The sidecar checks that it carries this " +
      "key, and records it as this submit's job.",
    costs: false,
    isOffered: isParked,
    run: ({ key }, { submits }, jobId) => submits.resolve(key, readResolution({ job_id: jobId })),
  },
  resend: {
    label: () => "Send again",
    effect: "Sends the same request under the same key. If Sume has no job for it, this creates " +
      "one. If Sume has the job but has forgotten the key, you pay twice.",
    costs: true,
    isOffered: isParked,
    run: ({ key }, { submits }) => submits.resolve(key, "resend"),
  },
  abandon: {
    label: () => "Abandon",
    effect: "Marks it withdrawn, which tells the app that no job is coming. If Sume does have " +
      "the job, it stays charged, and a later attempt pays again.",
    costs: true,
    isOffered: isParked,
    run: ({ key }, { submits }) => submits.resolve(key, "abandon"),
  },
  attempt: {
    label: ({ attempt }) => `Start attempt ${attempt + 1}`,
    effect: "Sends the stored request under a new key. If Sume accepts it, that is a new paid job.",
    costs: true,
    isOffered: (submit) =>
      submit.request.body !== null && (hasNoJobComing(submit) || nextAttempt(submit) !== undefined),
    run({ key, attempt }, { runtime, config, submits }): Promise<unknown> {
      const call = { key, attempt: attempt + 1, request: { headers: {} } };
      return submits.submit(call, { until: runtime.now() + config.waitMs });
    },
  },
} as const satisfies Record<string, Action>;

export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];
