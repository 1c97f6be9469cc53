import type { JSX } from "hono/jsx/jsx-runtime";
import type { Services } from "../../api/services.ts";
import { STATES, type Submit } from "../../submits/submit.ts";
import { dollars, number, utc } from "../format.ts";
import { linkTo } from "../links.ts";
import { type Attention, NeedsAPerson } from "./attention.tsx";
import { Chart } from "./chart.tsx";
import { Layout } from "./layout.tsx";
import { Section, STATE_NAMES, STATE_TONES, SubmitRows } from "./parts.tsx";

export function Overview({ services, attention, recent }: {
  services: Services;
  attention: Attention;
  recent: Submit[];
}): JSX.Element {
  const { runtime, config, stats, records: { store } } = services;
  const now = runtime.now();
  const countsDown = attention.pauses.some(({ until }) => until > now);
  return (
    <Layout title="Overview" refresh={countsDown ? "fast" : "slow"}>
      <h1 class="unseen">Overview</h1>
      <NeedsAPerson attention={attention} now={now} />

      <Section title="Submits by state">
        <nav class="card counts" aria-label="Submits by state">
          {STATES.map((state) => (
            <a href={linkTo("list", { state })}>
              <span class={`dot ${STATE_TONES[state]}`}>{STATE_NAMES[state]}</span>{" "}
              <strong>{number(store.count(state))}</strong>
            </a>
          ))}
        </nav>
      </Section>

      <div class="pair">
        <Section title="The last hour" aside="this sidecar, by minute">
          <Chart minutes={stats.minutes} now={now} />
        </Section>
        <Section title="Totals">
          <dl class="card totals">
            <dt>Spend reserved</dt>
            <dd class="figure">{dollars(store.count("micro_usd"))}</dd>
            <dd class="quiet">Holds on all receipts, before any refunds.</dd>
            <dt>Duplicates absorbed</dt>
            <dd class="figure">{number(stats.calls.replayed)}</dd>
            <dd class="quiet">Repeated calls since this sidecar started.</dd>
          </dl>
        </Section>
      </div>

      <Section title="Latest accepted">
        <SubmitRows submits={recent} now={now} none="Sume has accepted nothing yet." />
      </Section>

      <p class="quiet">
        Sending to {config.upstream}. Started {utc(stats.startedAt)}.
      </p>
    </Layout>
  );
}
