import * as v from "valibot";
import type { Compared } from "../../app.ts";
import { toUsd } from "../../base/money.ts";
import { isoTime } from "../../base/text.ts";
import { FINDINGS } from "../../model/observe.ts";
import { type Route, route } from "../route.ts";
import { about, fields, Flag, named, Text } from "../schemas.ts";

const ReconcileRequest = named(
  "ReconcileRequest",
  fields({
    from: about(v.nullish(Text), "The first day, such as 2027-01-01. By default, 30 days ago."),
    adopt: about(v.nullish(Flag), "Records the keys that the store lacks, so that they replay."),
    cursor: about(v.nullish(Text), "The `next_cursor` of the step before."),
  }),
);

const Finding = named(
  "ReconcileFinding",
  v.object({
    outcome: v.picklist(FINDINGS),
    job_id: v.string(),
    key: about(v.nullable(v.string()), "The key as Sume has it."),
    job_status: v.string(),
    usd: about(v.nullable(v.string()), "What Sume holds, has charged or has refunded."),
    created_at: v.nullable(v.string()),
    duplicates: about(v.optional(v.array(v.string())), "The key's jobs, if it has two or more."),
  }),
);
export type Finding = v.InferOutput<typeof Finding>;

const ReconcileAnswer = named(
  "ReconcileAnswer",
  v.object({
    compared: about(v.number(), "How many jobs this step compared."),
    findings: about(v.array(Finding), "Each job but those that agreed and have no duplicate."),
    from: about(v.string(), "The time back to which the list is being read."),
    reached: about(v.nullable(v.string()), "When the oldest job of this step was made."),
    next_cursor: about(v.nullable(v.string()), "Null after the last step."),
  }),
);
export type ReconcileAnswer = v.InferOutput<typeof ReconcileAnswer>;

export function reconcileRoutes(): Route[] {
  return [
    route({
      method: "POST",
      path: "/reconcile",
      id: "reconcile",
      summary: "Compare one page of Sume's list of jobs with the store",
      description: "It settles what was in doubt and corrects costs. Repeat it with each " +
        "`next_cursor`. It sends no paid work, and is safe to repeat.",
      needs: "manage",
      body: ReconcileRequest,
      example: { from: "2027-01-01" },
      answer: ReconcileAnswer,
      asksSume: true,
      async handle({ app, body }) {
        const { compared, from, nextCursor } = await app.controls.reconcile({
          from: body.from ?? undefined,
          adopt: body.adopt ?? false,
          cursor: body.cursor ?? undefined,
        });
        return {
          compared: compared.length,
          findings: compared
            .filter(({ outcome, duplicates }) => outcome !== "agreed" || duplicates)
            .map(findingView),
          from: isoTime(from),
          reached: timeOrNull(Math.min(...compared.map(({ job }) => job.createdAt))),
          next_cursor: nextCursor,
        };
      },
    }),
  ];
}

function findingView({ job, outcome, duplicates }: Compared): Finding {
  const micros = job.cost?.micros ?? null;
  return {
    outcome,
    job_id: job.id,
    key: job.key,
    job_status: job.status,
    usd: micros === null ? null : toUsd(micros),
    created_at: timeOrNull(job.createdAt),
    duplicates,
  };
}

function timeOrNull(time: number): string | null {
  return Number.isFinite(time) ? isoTime(time) : null;
}
