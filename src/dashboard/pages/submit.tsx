import type { JSX } from "hono/jsx/jsx-runtime";
import type { Services } from "../../api/services.ts";
import type { JobResult } from "../../submits/job_result.ts";
import { sentKey } from "../../submits/keys.ts";
import { isOpen, type Submit } from "../../submits/submit.ts";
import { ACTION_NAMES, ACTIONS } from "../actions.ts";
import { dollars, utc } from "../format.ts";
import { linkTo } from "../links.ts";
import { Layout } from "./layout.tsx";
import { ChargeCard, KeyAsTyped, Section, STATE_NAMES, STATE_TONES } from "./parts.tsx";
import { Timeline } from "./timeline.tsx";

export function SubmitPage({ services, submit, result }: {
  services: Services;
  submit: Submit;
  result: JobResult | undefined;
}): JSX.Element {
  const { key, state, attempt, request, deadline } = submit;
  const offered = ACTION_NAMES.filter((name) => ACTIONS[name].isOffered(submit));
  const hold = submit.state === "accepted" ? submit.charges.at(-1)?.micros ?? undefined : undefined;
  return (
    <Layout title={key} refresh={isOpen(submit) ? "fast" : "slow"}>
      <div>
        <span class={`badge ${STATE_TONES[state]}`}>{STATE_NAMES[state]}</span>
        <h1 class="key">{key}</h1>
        <KeyAsTyped of={key} />
      </div>
      <ChargeCard submit={submit} />
      <div class="buttons">
        {offered.map((action) => (
          <a class="button" href={linkTo("act", { key, action })}>
            {ACTIONS[action].label(submit)}…
          </a>
        ))}
      </div>
      <div class="pair">
        <Section title="Timeline">
          <Timeline submit={submit} result={result} now={services.runtime.now()} />
        </Section>
        <Section title="Request">
          <dl class="card facts">
            <dt>Path</dt>
            <dd>
              <code>{request.path}</code>
            </dd>
            <dt>Key at Sume, for attempt {attempt}</dt>
            <dd>
              <code>{sentKey(submit)}</code>
            </dd>
            <dt>End of the caller's wait</dt>
            <dd>{deadline === null ? "None: it was handed over" : utc(deadline)}</dd>
            {hold !== undefined && (
              <>
                <dt>Spend reserved</dt>
                <dd>{dollars(hold)}</dd>
              </>
            )}
            {request.body === null && (
              <>
                <dt>Body and sends</dt>
                <dd>Dropped by retention</dd>
              </>
            )}
          </dl>
        </Section>
      </div>
    </Layout>
  );
}
