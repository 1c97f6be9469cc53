import type { Services } from "../../api/services.ts";
import { Refusal } from "../../base/errors.ts";
import { parseUsd, toUsd } from "../../base/money.ts";
import { Forecast } from "../../bulk/forecast.ts";
import { startNextAttempt, withEditedBody } from "../../intake/new_attempt.ts";
import type { Submit } from "../../model/submit.ts";
import { BodyField, Field } from "../pages/field.tsx";
import { bodyText } from "../stored_text.ts";
import { priceNote, RESULT_WAIT_MS, sendResult, submitAction } from "./submit.tsx";

export const attempt = submitAction("attempt", {
  async offer(submit, services, form) {
    const { submits, runtime } = services;
    const stored = await bodyText(submits, submit);
    const isEditable = stored !== null || submit.request.body === null ||
      submit.request.fingerprint === "";
    // A browser sends every line end as CRLF.
    const given = form && isEditable ? withPlainLineEnds(form.body ?? "") : undefined;
    const limit = form ? form.max_spend_usd?.trim() : usdOf(submit.maxSpendMicros);
    const hadLimit = submit.maxSpendMicros !== undefined;
    // A body that is left out brings its old limit along, so it is given again to drop that limit.
    const unedited = stored !== null && hadLimit && !limit ? stored : undefined;
    const edited = stored !== null && given === withPlainLineEnds(stored) ? unedited : given;
    const keepsLimit = hadLimit && !isEditable;
    const micros = await priceWith(services, submit, edited);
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
        startNextAttempt(submits, submit, {
          request: edited === undefined ? undefined : withEditedBody(submit, edited),
          maxSpendMicros: limit ? parseUsd("max_spend_usd", limit) : undefined,
          until: runtime.now() + RESULT_WAIT_MS,
        }),
    };
  },
  result(submit, hasRun, services) {
    if (!hasRun) {
      return [
        `Nothing was sent: attempt ${submit.attempt} has a job or may have one.`,
        "warn",
      ];
    }
    const [text, tone] = sendResult(submit, services);
    return [`Attempt ${submit.attempt} was started. ${text}`, tone];
  },
});

/** Undefined for an edit that cannot be sent. Running the action then says what is wrong with it. */
async function priceWith(
  services: Services,
  submit: Submit,
  edited: string | undefined,
): Promise<number | null | undefined> {
  let request;
  try {
    request = edited === undefined ? undefined : withEditedBody(submit, edited);
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
  return await (await Forecast.open(services)).priceOf(submit, request);
}

function withPlainLineEnds(text: string): string {
  return text.replace(/\r\n?/g, "\n").trim();
}

function usdOf(micros: number | undefined): string | undefined {
  return micros === undefined ? undefined : toUsd(micros);
}
