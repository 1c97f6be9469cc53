// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Batch, CallerApp } from "../../app.ts";
import type { Filter } from "../../model/filter.ts";
import type { Outcome } from "../../model/outcome.ts";
import type { Submit } from "../../model/submit.ts";
import { counted, dollars, number } from "../format.ts";
import { linkTo, listLink } from "../links.ts";
import { type Fields, required } from "../query.ts";
import { useView } from "../view.tsx";
import { OUTCOME_WORDS, type Tone, WAITS_FOR } from "../words.ts";
import { Layout } from "./layout.tsx";
import { ActionLink, Bar, Figures, NextPage, Row, Rows, Said, Section } from "./parts.tsx";
import { SubmitRows } from "./submit_rows.tsx";

const PAGE_SIZE = 25;
const RECENT_SHOWN = 10;
const IN_ORDER = Object.keys(OUTCOME_WORDS) as Outcome[];

/** The list that comes closest to each outcome. */
const LISTS: Record<Outcome, Filter> = {
  waiting: { state: "queued" },
  running: { state: "accepted" },
  completed: { jobStatus: "completed" },
  failed: { jobStatus: "failed" },
  canceled: { jobStatus: "canceled" },
  rejected: { state: "rejected" },
  withdrawn: { state: "withdrawn" },
  parked: { state: "parked" },
};

export async function batchesPage(app: CallerApp, { cursor }: Fields): Promise<JSX.Element> {
  const { batches, nextCursor } = await app.workspace.batches({ limit: PAGE_SIZE, cursor });
  const queued = await Promise.all(batches.map((batch) => someQueued(app, batch, 1)));
  return (
    <Layout title="Batches" refresh="slow">
      <h1>Batches</h1>
      <Rows none="None. A submit joins a batch by naming it, and a file from the command line is one.">
        {batches.map((batch, index) => <BatchRow batch={batch} queued={queued[index]} />)}
      </Rows>
      <NextPage href={nextCursor && linkTo("batches", { cursor: nextCursor })} />
    </Layout>
  );
}

export async function batchPage(app: CallerApp, query: Fields): Promise<JSX.Element> {
  const batch = await app.workspace.batch(required(query, "name"));
  const { name, total, counts } = batch;
  const [queued, recent] = await Promise.all([
    someQueued(app, batch, PAGE_SIZE),
    app.submits.list({ batch: name, limit: RECENT_SHOWN }),
  ]);
  const [label, tone] = standingOf(batch);
  const params = { batch: name };
  return (
    <Layout title="Batch" refresh="slow">
      <div>
        <span class={`badge ${tone}`}>{label}</span>
        <h1 class="key">
          <Said text={name} />
        </h1>
      </div>
      <div>
        <Progress batch={batch} queued={queued} />
      </div>
      <nav class="card counts eight" aria-label="Submits by outcome">
        {IN_ORDER.map((outcome) => (
          <a href={listLink({ ...params, ...LISTS[outcome] })}>
            <span class={`dot ${OUTCOME_WORDS[outcome][1]}`}>{OUTCOME_WORDS[outcome][0]}</span>{" "}
            <strong>{number(counts[outcome])}</strong>
          </a>
        ))}
      </nav>
      <Figures
        of={[
          ["Charged", dollars(batch.chargedMicros)],
          ["Held", dollars(batch.heldMicros)],
          ["Refunded", dollars(batch.refundedMicros)],
        ]}
      />
      <div class="buttons">
        <a class="button" href={`/batches/${encodeURIComponent(name)}/results?format=csv`}>
          Download the results
        </a>
        {counts.waiting + counts.parked > 0 && (
          <ActionLink action="withdraw_list" params={params} label="Withdraw the batch" />
        )}
        {counts.failed + counts.rejected > 0 && (
          <ActionLink action="retry_list" params={params} label="Retry those that failed" />
        )}
      </div>
      <Section title="Newest submits" aside={<a href={listLink(params)}>All {number(total)}</a>}>
        <SubmitRows submits={recent.submits} none="None." />
      </Section>
    </Layout>
  );
}

async function someQueued({ submits }: CallerApp, batch: Batch, limit: number): Promise<Submit[]> {
  if (batch.counts.waiting === 0) return [];
  return (await submits.list({ batch: batch.name, state: "queued", limit })).submits;
}

function standingOf({ counts }: Batch): [name: string, Tone] {
  if (counts.running > 0) return OUTCOME_WORDS.running;
  if (counts.waiting > 0) return OUTCOME_WORDS.waiting;
  if (counts.parked > 0) return OUTCOME_WORDS.parked;
  return ["Ended", counts.failed + counts.rejected > 0 ? "bad" : "plain"];
}

function BatchRow({ batch, queued }: { batch: Batch; queued: Submit[] }): JSX.Element {
  const [label, tone] = standingOf(batch);
  return (
    <Row
      tone={tone}
      label={label}
      end={
        <>
          <strong>{dollars(batch.chargedMicros)} charged</strong>
          <span class="quiet">{dollars(batch.heldMicros)} held</span>
        </>
      }
    >
      <a class="key" href={linkTo("batch", { name: batch.name })}>
        <Said text={batch.name} />
      </a>
      <Progress batch={batch} queued={queued} />
    </Row>
  );
}

function Progress({ batch, queued }: { batch: Batch; queued: Submit[] }): JSX.Element {
  const { total, counts, unknownCosts } = batch;
  const { submits } = useView().app;
  const reasons = new Set(queued.map((submit) => WAITS_FOR[submits.waitingFor(submit) ?? "turn"]));
  const some = IN_ORDER.filter((outcome) => counts[outcome] > 0);
  const begun = some.filter((outcome) => outcome !== "waiting");
  return (
    <>
      <Bar
        whole={total}
        parts={begun.map((outcome) => [OUTCOME_WORDS[outcome][1], counts[outcome]])}
      />
      <p class="quiet">
        {counted(total, "submit")}:{" "}
        {some.map((outcome) => `${number(counts[outcome])} ${outcome}`).join(", ")}.
        {unknownCosts > 0 &&
          ` The sums leave out ${counted(unknownCosts, "submit")} whose cost is not known.`}
        {reasons.size > 0 && ` It waits for ${[...reasons].join(", and for ")}.`}
      </p>
    </>
  );
}
