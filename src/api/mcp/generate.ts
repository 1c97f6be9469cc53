import * as v from "valibot";
import { invalid, Refusal } from "../../base/errors.ts";
import { spans } from "../../base/json.ts";
import { parseUsd } from "../../base/money.ts";
import { type Call, SubmitRefusal } from "../../model/call.ts";
import { contentOf } from "../../model/content.ts";
import { draft } from "../../model/draft.ts";
import { givenKey, takeKey } from "../../model/keys.ts";
import { failureFor } from "../../model/results.ts";
import { isOpen, latest } from "../../model/submit.ts";
import { makesJob, normalisePaidPath } from "../../model/sume_terms.ts";
import { DryRunView } from "../answers.ts";
import { about, Attempt, fields, Flag, SumeObject, Text } from "../schemas.ts";
import { dryRunView } from "../views.ts";
import { JobView, jobView } from "./job_view.ts";
import { ANSWER_WITHIN_MS, type Tool, tool, type ToolCall } from "./tool.ts";

const Order = fields({
  path: about(Text, "The model's path, as models gives it, such as /v1/video-router/generate."),
  body: about(SumeObject, 'The request as a JSON object, such as {"model": "…", "prompt": "…"}.'),
  max_spend_usd: about(
    v.union([v.number(), v.string()], "must be an amount of dollars such as 2.50"),
    "The most dollars that this job may cost. A dearer one is refused before anything is spent.",
  ),
  idempotency_key: about(
    v.nullish(Text),
    "Leave it out, unless your task gives an id for this order. Repeats are known without it.",
  ),
  dry_run: about(v.nullish(Flag), "Only tell the price and what would happen. Nothing is ordered."),
  take: about(
    v.nullish(Attempt),
    "Only when the user wants another job for the very same request: 2 for the second, 3 for the " +
      "third. Each take is a new bill. Never use it to retry.",
  ),
});

export function generateTool(): Tool {
  return tool({
    name: "generate",
    title: "Order a paid job",
    description: "Orders one job from Sume, such as a video or an image. THIS SPENDS REAL MONEY. " +
      "It answers within 25 s with the order's key, the job's id if there is one yet, its cost and " +
      "the next step. The job then runs for minutes: `waiting` and `running` are not errors, so " +
      "follow it with jobs_wait. If this call times out or its answer is lost, repeat it with " +
      "exactly the same path and body, which gives the same job and costs nothing more. Any change " +
      "to the body, even a reworded prompt, is a new job and a new bill. So is the same request " +
      "after its job has failed, or long afterwards (by default, an hour).",
    needs: "submit",
    // A repeat is free only for a while, so a client must not take the tool for idempotent.
    annotations: {
      readOnlyHint: false,
      destructiveHint: false,
      idempotentHint: false,
      openWorldHint: true,
    },
    input: Order,
    // A dry run has only its own fields, and a real one only the others.
    output: v.partial(v.object({
      ...JobView.entries,
      replayed: about(v.boolean(), "True if it had been ordered before, so this call was free."),
      ...v.omit(DryRunView, ["error"]).entries,
    })),
    async run(given) {
      const { runtime, submits } = given.app;
      const call = callOf(given);
      if (given.args.dry_run) {
        const view = dryRunView(await submits.dryRun(call));
        return { ...view, next_step: AFTER_DRY_RUN[view.would] };
      }
      const wait = { until: runtime.now() + ANSWER_WITHIN_MS, signal: given.signal };
      const { submit, replayed } = await submits.submit(call, wait);
      if (latest(submit).state !== "accepted" && !isOpen(latest(submit))) {
        throw new SubmitRefusal(new Refusal(failureFor(submit, runtime.now())), submit);
      }
      const view = await jobView(submit, { readResult: submits.paidResult });
      return { ...view, replayed, ...isOpen(latest(submit)) && { next_step: UNANSWERED } };
    },
  });
}

const AFTER_DRY_RUN = {
  send: "Nothing was ordered. To order it, call generate again without dry_run.",
  replay: "It has been ordered already. Calling generate without dry_run shows it, for free.",
  refuse: "Nothing was ordered, and it would be refused. Read the error.",
};
const UNANSWERED =
  "Sume has not answered yet, and may have the job. Call jobs_wait with this key, " +
  "or repeat this call exactly. Do not reword it.";

function callOf({ args, argsText, maxSpendMicros }: ToolCall<v.InferOutput<typeof Order>>): Call {
  const path = normalisePaidPath(args.path);
  if (!makesJob(path)) {
    throw invalid("path", "does not make a job, as far as is known. Use a path that models gives.");
  }
  const span = spans(argsText).get("body");
  const body = contentOf(argsText.slice(span?.start, span?.end));
  const take = args.take ?? undefined;
  // Models often fill an optional field with an empty string.
  const key = args.idempotency_key ? keyOf(args.idempotency_key, take) : null;
  return {
    key,
    byContent: true,
    take,
    maxSpendMicros: Math.min(parseUsd("max_spend_usd", args.max_spend_usd), maxSpendMicros),
    request: draft(path, { "content-type": "application/json" }, body, args.body),
  };
}

function keyOf(given: string, take = 1): string {
  const { key, attempt } = givenKey("idempotency_key", given);
  // A model that numbers its retries so does not mean to pay for each of them.
  if (attempt !== undefined) {
    throw invalid(
      "idempotency_key",
      "must not end in :attempt-N. To retry, repeat the first call.",
    );
  }
  return takeKey(key, take);
}
