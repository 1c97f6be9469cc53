import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp } from "../../app.ts";
import { chargedIn } from "../../model/sums.ts";
import { STATES } from "../../model/submit.ts";
import { counted, dollars, number, utc } from "../format.ts";
import { linkTo, listLink } from "../links.ts";
import { STATE_WORDS } from "../words.ts";
import { needsAPerson } from "./attention.tsx";
import { Chart } from "./chart.tsx";
import { Layout } from "./layout.tsx";
import { Section } from "./parts.tsx";
import { SubmitRows } from "./submit_rows.tsx";

const RECENT_SHOWN = 5;

export async function overviewPage(app: CallerApp): Promise<JSX.Element> {
  const { runtime, config, submits, spending, workspace } = app;
  const activity = workspace.activity();
  const now = runtime.now();
  const today = spending.today();
  const [attention, recent, [{ sums }]] = await Promise.all([
    needsAPerson(app),
    submits.list({ state: "accepted", limit: RECENT_SHOWN }),
    spending.report({ by: [], from: today, to: today }),
  ]);
  const countsDown = workspace.pauses().some(({ until }) => until > now);
  return (
    <Layout title="Overview" refresh={countsDown ? "fast" : "slow"}>
      <h1 class="unseen">Overview</h1>
      {attention}

      <Section title="Submits by state">
        <nav class="card counts" aria-label="Submits by state">
          {STATES.map((state) => (
            <a href={listLink({ state })}>
              <span class={`dot ${STATE_WORDS[state][1]}`}>{STATE_WORDS[state][0]}</span>{" "}
              <strong>{number(workspace.count(state))}</strong>
            </a>
          ))}
        </nav>
      </Section>

      <div class="pair">
        <Section title="The last hour" aside="this sidecar, by minute">
          <Chart minutes={activity.minutes} now={now} />
        </Section>
        <Section title="Totals" aside={<a href={linkTo("spend")}>All spend</a>}>
          <dl class="card padded totals">
            <dt>Charged today</dt>
            <dd class="figure">{dollars(chargedIn(sums))}</dd>
            <dd class="quiet">
              {dollars(sums.held)} more is held. {dollars(sums.refunded)} was refunded.{" "}
              {sums.unpriced > 0 && `${counted(sums.unpriced, "job")} with no amount yet.`}
            </dd>
            <dt>Duplicates absorbed</dt>
            <dd class="figure">{number(activity.calls.replayed)}</dd>
            <dd class="quiet">Repeated calls since this sidecar started.</dd>
          </dl>
        </Section>
      </div>

      <Section title="Latest accepted">
        <SubmitRows submits={recent.submits} none="Sume has accepted nothing yet." />
      </Section>

      <p class="quiet">Sending to {config.upstream}. Started {utc(activity.startedAt)}.</p>
    </Layout>
  );
}
