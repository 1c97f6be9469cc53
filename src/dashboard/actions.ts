// What a person can do to a submit. The engine and the operator decide; this only offers and asks.
import type { Services } from "../api/services.ts";
import { readResolution } from "../api/rest/submit_routes.ts";
import { admit } from "../submits/admit.ts";
import type { Call } from "../submits/call.ts";
import { jobOf, type Submit } from "../submits/submit.ts";
import { stopSending } from "../submits/transitions.ts";

export interface Action {
  label(submit: Submit): string;
  /** What will happen, shown before it is confirmed. */
  effect: string;
  /** Whether it can lead to a charge. */
  costs: boolean;
  isOffered(submit: Submit, services: Services): boolean;
  run(submit: Submit, services: Services, jobId: string): Promise<unknown>;
}

const isParked = ({ state }: Submit): boolean => state === "parked";

export const ACTIONS = {
  withdraw: {
    label: () => "Withdraw",
    effect: "Stops sending. If a send is in doubt, the sidecar looks for its job first, and " +
      "parks the submit if it finds none. A job that Sume already has is not canceled.",
    costs: false,
    isOffered: (submit, { runtime }) => stopSending(submit, runtime.now()) !== submit,
    run: ({ key }, { operator }) => operator.withdraw(key),
  },
  adopt: {
    label: () => "Adopt a job",
    effect: "If you found the job at Sume, give its id. The sidecar checks that it carries this " +
      "key, and records it as this submit's job.",
    costs: false,
    isOffered: isParked,
    run: ({ key }, { operator }, jobId) => operator.resolve(key, readResolution({ job_id: jobId })),
  },
  resend: {
    label: () => "Send again",
    effect: "Sends the same request under the same key. If Sume has no job for it, this creates " +
      "one. If Sume has the job but has forgotten the key, you pay twice.",
    costs: true,
    isOffered: isParked,
    run: ({ key }, { operator }) => operator.resolve(key, "resend"),
  },
  abandon: {
    label: () => "Abandon",
    effect: "Marks it withdrawn, which tells the app that no job is coming. If Sume does have " +
      "the job, it stays charged, and a later attempt pays again.",
    costs: true,
    isOffered: isParked,
    run: ({ key }, { operator }) => operator.resolve(key, "abandon"),
  },
  attempt: {
    label: ({ attempt }) => `Start attempt ${attempt + 1}`,
    effect: "Sends the stored request under a new key. If Sume accepts it, that is a new paid job.",
    costs: true,
    isOffered(submit, { engine }): boolean {
      const claim = { attempt: submit.attempt + 1, fingerprint: submit.request.fingerprint };
      const { kind } = admit(submit, claim, engine.world(), jobOf(submit) ?? undefined);
      return kind !== "not_allowed" && submit.request.body !== null;
    },
    async run({ key, attempt }, { runtime, config, engine, stats }): Promise<void> {
      const call: Call = {
        key,
        attempt: attempt + 1,
        keyIsGiven: false,
        force: false,
        request: { headers: {} },
      };
      // It waits as a plain call does. Handed over, it would be held by the account pause that
      // the person, having topped up, is trying to end.
      const startedAt = runtime.now();
      const until = startedAt + config.waitMs;
      const outcome = await engine.wait(await engine.take(call, until), until);
      stats.answered(
        outcome,
        { handsOver: false, keyIsGiven: false },
        runtime.now() - startedAt,
      );
    },
  },
} as const satisfies Record<string, Action>;

export type ActionName = keyof typeof ACTIONS;
export const ACTION_NAMES = Object.keys(ACTIONS) as ActionName[];
