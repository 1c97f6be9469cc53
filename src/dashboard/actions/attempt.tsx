import { toUsd } from "../../base/money.ts";
import { latest } from "../../model/submit.ts";
import { BodyField, Field } from "../pages/field.tsx";
import { bodyText } from "../stored_text.ts";
import { priceNote, RESULT_WAIT_MS, sendResult, submitAction } from "./submit.tsx";

export const attempt = submitAction("attempt", {
  async offer(submit, app, form) {
    const { submits, controls, runtime } = app;
    const stored = await bodyText(submits, submit);
    const { request, maxSpendMicros } = latest(submit);
    const isEditable = stored !== null || request.body === null || request.fingerprint === null;
    // A browser sends every line end as CRLF.
    const given = form && isEditable ? withPlainLineEnds(form.body ?? "") : undefined;
    const limit = form ? form.max_spend_usd?.trim() : usdOf(maxSpendMicros);
    const hadLimit = maxSpendMicros !== undefined;
    // A body that is left out brings its old limit along, so it is given again to drop that limit.
    const unedited = stored !== null && hadLimit && !limit ? stored : undefined;
    const edited = stored !== null && given === withPlainLineEnds(stored) ? unedited : given;
    const keepsLimit = hadLimit && !isEditable;
    // For an edit that cannot be sent, running the action says what is wrong with it.
    const micros = await controls.priceOf(submit, edited);
    return {
      details: (
        <>
          <p>
            Sends this request under a new key. If Sume accepts it, that is 1 new paid job.{" "}
            {priceNote(micros ?? null)} It is kept until it can be sent, even through a pause.
          </p>
          {isEditable
            ? <BodyField value={given ?? stored ?? ""} />
            : (
              <p>The stored body is too large to edit here, or is not text. It is sent as it is.</p>
            )}
          <Field
            name="max_spend_usd"
            value={limit}
            hint={`In dollars. It is not sent if it costs more.${
              keepsLimit ? "" : " Leave it empty for no limit."
            }`}
            required={keepsLimit}
            inputmode="decimal"
          />
        </>
      ),
      costs: true,
      stake: micros === undefined
        ? undefined
        : { count: 1, micros: micros ?? 0, mark: micros === null ? "unpriced" : "priced" },
      run: () =>
        controls.startNextAttempt(submit, {
          body: edited,
          maxSpendUsd: limit,
          until: runtime.now() + RESULT_WAIT_MS,
        }),
    };
  },
  result(submit, hasRun, app) {
    if (!hasRun) {
      return [
        `Nothing was sent: attempt ${latest(submit).number} has a job or may have one.`,
        "warn",
      ];
    }
    const [text, tone] = sendResult(submit, app);
    return [`Attempt ${latest(submit).number} was started. ${text}`, tone];
  },
});

function withPlainLineEnds(text: string): string {
  return text.replace(/\r\n?/g, "\n").trim();
}

function usdOf(micros: number | undefined): string | undefined {
  return micros === undefined ? undefined : toUsd(micros);
}
