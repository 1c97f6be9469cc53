import * as v from "valibot";
import { refuse } from "../../base/errors.ts";
import { toUsd } from "../../base/money.ts";
import { standingView } from "../../model/budget.ts";
import { BudgetUse } from "../rest/spend_answers.ts";
import { about, fields, NOTHING, Text } from "../schemas.ts";
import { ANSWER_WITHIN_MS, type Tool, tool } from "./tool.ts";

export function modelsTool(): Tool {
  return tool({
    name: "models",
    title: "List Sume's models",
    description:
      "Lists the models that can be ordered, with what each can do, its prices, and the " +
      "`path` to give to `generate`. Put the model's `id` in the body as `model`. It is free. The " +
      "whole list is long, so give `kind` or `id` if you can.",
    needs: "read",
    annotations: { readOnlyHint: true, openWorldHint: true },
    input: fields({
      kind: about(v.nullish(Text), "Only models of this kind, such as image or video."),
      id: about(v.nullish(Text), "Only this model."),
    }),
    output: v.object({
      models: v.array(v.looseObject({
        id: v.string(),
        path: about(v.nullable(v.string()), "Null if Sume's catalog does not tell."),
      })),
    }),
    async run({ app, args }) {
      const all = await app.sume.catalog(app.runtime.now() + ANSWER_WITHIN_MS);
      const models = all.filter(({ id, kind }) =>
        id === (args.id ?? id) && kind === (args.kind ?? kind)
      );
      if (models.length > 0 || all.length === 0) return { models };
      const known = all.map(({ id, kind }) => `${id} (${kind})`).join(", ");
      throw refuse("not_found", `No model matches. The models are ${known}.`);
    },
  });
}

export function budgetTool(): Tool {
  return tool({
    name: "budget",
    title: "Show what may still be spent",
    description: "Shows how many dollars you may still spend, and when each limit resets. It is " +
      "free. Only a person can change a budget. Repeating an earlier `generate` call exactly works " +
      "even when nothing is left.",
    needs: "read",
    annotations: { readOnlyHint: true, openWorldHint: false },
    input: NOTHING,
    output: v.object({
      left_usd: about(
        v.nullable(v.string()),
        "The least that any of these limits leaves. Null if there is none.",
      ),
      limits: v.array(BudgetUse),
    }),
    async run({ app }) {
      const { leftMicros, standings } = await app.spending.allowance();
      return {
        left_usd: leftMicros === null ? null : toUsd(leftMicros),
        limits: standings.map(standingView),
      };
    },
  });
}
