// The actions on one submit. Each link names the attempt that the person was looking at.
import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { readResolution } from "../../api/rest/submit_routes.ts";
import type { CallerApp } from "../../app.ts";
import { allows, type SubmitAction } from "../../model/allowed_actions.ts";
import { jobOf } from "../../model/charges.ts";
import { isOpen, latest, type Submit } from "../../model/submit.ts";
import { dollars } from "../format.ts";
import { linkTo } from "../links.ts";
import type { Notice } from "../notice.ts";
import { ChargeCard } from "../pages/charges.tsx";
import { Field } from "../pages/field.tsx";
import { GivenIds } from "../pages/submit_rows.tsx";
import { type Fields, required } from "../query.ts";
import { STATE_WORDS, WAITS_FOR } from "../words.ts";
import { type Action, type Done, done, type Offer } from "./action.ts";

interface SubmitOffer extends Omit<Offer, "label" | "back" | "run"> {
  run(): Promise<Submit>;
}

interface Steps {
  offer(
    submit: Submit,
    app: CallerApp,
    form: Fields | undefined,
  ): SubmitOffer | Promise<SubmitOffer>;
  /** What has come of it, told from the record. `hasRun` is false for a form that came too late. */
  result(
    submit: Submit,
    hasRun: boolean,
    app: CallerApp,
  ): [text: string, tone?: Notice["tone"]] | null;
}

/** How long a result waits for Sume's answer. The page that follows shows the rest. */
export const RESULT_WAIT_MS = 1000;

export function labelOf(name: SubmitAction, submit: Submit): string {
  return {
    withdraw: "Withdraw",
    cancel: "Cancel the job",
    adopt: "Adopt a job",
    resend: "Send again",
    abandon: "Abandon",
    attempt: `Start attempt ${latest(submit).number + 1}`,
    dismiss: "Dismiss",
  }[name];
}

export function submitAction(name: SubmitAction, steps: Steps): Action {
  return async (app, query, form) => {
    const submit = await app.submits.find(required(query, "key"));
    const back = linkTo("submit", { key: submit.key });
    const report = (current: Submit, hasRun: boolean): Done => {
      const now = STATE_WORDS[latest(current).state][0].toLowerCase();
      const [text, tone] = steps.result(current, hasRun, app) ??
        [`There was nothing left to do: the submit is now ${now}.`, "warn"];
      return done(back, text, tone);
    };
    const seen = Number(required(query, "attempt"));
    const { number } = latest(submit);
    if (number !== seen) {
      const text = name === "attempt" && number > seen
        ? `Attempt ${seen + 1} was started already. No other attempt was started.`
        : `Nothing was done. That form was for another attempt than attempt ${number}.`;
      return done(back, text, "warn");
    }
    if (!allows(submit, name)) {
      return report(submit, false);
    }
    const offer = await steps.offer(submit, app, form);
    return {
      ...offer,
      label: labelOf(name, submit),
      back,
      details: <About submit={submit}>{offer.details}</About>,
      run: async () => report(await offer.run(), true),
    };
  };
}

function About({ submit, children }: { submit: Submit; children: Child }): JSX.Element {
  return (
    <>
      <div>
        <p class="key">{submit.key}</p>
        <GivenIds submit={submit} />
      </div>
      <ChargeCard submit={submit} />
      {children}
    </>
  );
}

/** How a send that a person asked for stands. It continues a sentence about that send. */
export function sendResult(submit: Submit, { submits }: CallerApp): [string, Notice["tone"]] {
  const { state } = latest(submit);
  switch (state) {
    case "accepted":
      return ["Sume accepted it.", "good"];
    case "queued":
      return [
        `It is queued, and waits for ${WAITS_FOR[submits.waitingFor(submit) ?? "turn"]}.`,
        "good",
      ];
    case "in_doubt":
      return ["It has no answer yet, and the sidecar goes on with it.", "good"];
    default:
      return [`It ended ${state}. The timeline says why.`, "warn"];
  }
}

export function priceNote(micros: number | null): string {
  return micros === null ? "Its price is not known." : `It should cost about ${dollars(micros)}.`;
}

function settled({ submits, runtime }: CallerApp, submit: Submit): Promise<Submit> {
  return submits.waitFor(submit, "settled", { until: runtime.now() + RESULT_WAIT_MS });
}

export const withdraw = submitAction("withdraw", {
  offer: ({ key }, app) => ({
    details: (
      <p>
        Stops sending. If a send is in doubt, the sidecar looks for its job first, and parks the
        submit if it finds none. A job that Sume already has is not canceled.
      </p>
    ),
    run: async () => settled(app, await app.submits.withdraw(key)),
  }),
  result(submit): ReturnType<Steps["result"]> {
    const attempt = latest(submit);
    if (attempt.state === "accepted") {
      return ["Too late to withdraw: Sume had accepted it. Its job was not canceled.", "warn"];
    }
    if (attempt.state === "withdrawn") return ["Withdrawn. It will not be sent."];
    const hasStopped = attempt.state === "parked" || (isOpen(attempt) && attempt.stopped);
    return hasStopped
      ? ["Sending has stopped, but a send had already left and has no clear answer.", "warn"]
      : null;
  },
});

export const cancel = submitAction("cancel", {
  offer: ({ key }, { submits }) => ({
    details: (
      <p>Asks Sume to cancel this attempt's job. It may be too late for a job that has begun.</p>
    ),
    run: async () => (await submits.cancel(key)).submit,
  }),
  result(submit): ReturnType<Steps["result"]> {
    const job = jobOf(submit);
    if (!job) return null;
    return job.status === "canceled"
      ? ["Sume canceled the job."]
      : [`Too late to cancel: the job is ${job.status}.`, "warn"];
  },
});

export const adopt = submitAction("adopt", {
  offer: ({ key }, { controls }, form) => ({
    details: (
      <>
        <p>
          If you found the job at Sume, give its id. The sidecar checks that it carries this key,
          and records it as this submit's job.
        </p>
        <Field name="job_id" value={form?.job_id} required />
      </>
    ),
    run: () =>
      controls.resolve(key, readResolution({ job_id: required(form ?? {}, "job_id").trim() })),
  }),
  result: (submit) =>
    latest(submit).state === "accepted" ? ["The submit has its job now, shown below."] : null,
});

export const resend = submitAction("resend", {
  async offer(submit, app): Promise<SubmitOffer> {
    const micros = await app.controls.priceOf(submit) ?? null;
    // An old form must not send once more what has been sent again and parked again since.
    const mark = String(submit.history.at(-1)?.at);
    return {
      details: (
        <p>
          Sends the same request under the same key. If Sume has no job for it, this creates one. If
          Sume has the job but has forgotten the key, you pay twice. {priceNote(micros)}
        </p>
      ),
      costs: true,
      stake: { count: 1, micros: micros ?? 0, mark },
      run: async () => settled(app, await app.controls.resolve(submit.key, "resend")),
    };
  },
  result(submit, hasRun, app): ReturnType<Steps["result"]> {
    if (!hasRun) return null;
    const [text, tone] = sendResult(submit, app);
    return [`The request to send again was taken. ${text}`, tone];
  },
});

export const abandon = submitAction("abandon", {
  offer: ({ key }, { controls }) => ({
    details: (
      <p>
        Marks it withdrawn, which tells the app that no job is coming. If Sume does have the job, it
        stays charged, and a later attempt pays again.
      </p>
    ),
    costs: true,
    run: () => controls.resolve(key, "abandon"),
  }),
  result: (submit) =>
    latest(submit).state === "withdrawn" && latest(submit).abandoned
      ? ["Abandoned. It will not be sent again."]
      : null,
});

export const dismiss = submitAction("dismiss", {
  offer: (submit, { controls }) => ({
    details: <p>Takes it out of "Needs a person". It can still be found, and retried.</p>,
    run: () => controls.dismiss(submit),
  }),
  result: (submit) => latest(submit).dismissed ? ["Dismissed."] : null,
});
