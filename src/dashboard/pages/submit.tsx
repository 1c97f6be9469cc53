import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import type { CallerApp, JobResult } from "../../app.ts";
import { objectOf } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import { allowedActions } from "../../model/allowed_actions.ts";
import type { Job } from "../../model/charge.ts";
import { jobsOf } from "../../model/charges.ts";
import { latestKey } from "../../model/keys.ts";
import { isErased, isOpen, latest, type Submit } from "../../model/submit.ts";
import { labelOf } from "../actions/submit.tsx";
import { dollars, number, utc } from "../format.ts";
import { linkTo, listLink } from "../links.ts";
import { type Fields, required } from "../query.ts";
import { bodyText } from "../stored_text.ts";
import { ChargeCard } from "./charges.tsx";
import { Layout } from "./layout.tsx";
import { ActionLink, Code, Said, Section } from "./parts.tsx";
import { badgeOf, GivenIds } from "./submit_rows.tsx";
import { Timeline } from "./timeline.tsx";

export async function submitPage({ submits }: CallerApp, query: Fields): Promise<JSX.Element> {
  // A wait of no time, which asks Sume how the job is doing if a poll is due.
  const stored = await submits.find(required(query, "key"));
  const submit = await submits.waitFor(stored, "settled", { until: 0 });
  const ended = jobsOf(submit).filter(({ result }) => result !== undefined).reverse();
  const [body, results] = await Promise.all([
    bodyText(submits, submit),
    Promise.all(ended.map((job) => isLarge(job) ? undefined : submits.result(job))),
  ]);
  const [{ key }, { number: attempt, dismissed }] = [submit, latest(submit)];
  const [label, tone] = badgeOf(submit);
  return (
    <Layout title={key} refresh={isOpen(latest(submit)) ? "fast" : "slow"}>
      <div>
        <span class={`badge ${tone}`}>{label}</span>{" "}
        {dismissed && <span class="badge plain">Dismissed</span>}
        <h1 class="key">{key}</h1>
        <GivenIds submit={submit} />
      </div>
      <ChargeCard submit={submit} />
      <div class="buttons">
        {allowedActions(submit).map((action) => (
          <ActionLink action={action} params={{ key, attempt }} label={labelOf(action, submit)} />
        ))}
      </div>
      <div class="pair">
        <div class="stack">
          <div class="stack">
            {ended.map((job, index) => (
              <Result
                submit={submit}
                job={job}
                result={results[index]}
              />
            ))}
          </div>
          <Section title="Timeline">
            <Timeline submit={submit} />
          </Section>
          <Section title="Request body">
            <Body submit={submit} text={body} />
          </Section>
        </div>
        <Section title="Request">
          <Facts submit={submit} />
        </Section>
      </div>
    </Layout>
  );
}

function isLarge({ result }: Job): boolean {
  return (result?.size ?? 0) > LIMITS.smallBodyBytes;
}

function apiLink({ key }: Submit): string {
  return `/submits/${encodeURIComponent(key)}`;
}

function Result(
  { submit, job, result }: { submit: Submit; job: Job; result: JobResult | undefined },
): JSX.Element {
  const { error, artifacts = [] } = result ?? {};
  const rest = isLarge(job)
    ? <a href={apiLink(submit)}>The result is large. Open the submit as JSON</a>
    : result
    ? `The job ended ${job.status}, with no artifacts.`
    : "Retention or erasure has dropped the result.";
  return (
    <Section
      title={job.status === "completed" ? "Artifacts" : "Why it ended"}
      aside={<Code text={job.id} />}
    >
      <ul class="card padded">
        {!!error && (
          <li>
            <Said text={textOf(error, "message")} />
          </li>
        )}
        {artifacts.map((artifact) => {
          const url = textOf(artifact, "url");
          const text = <Said text={url} />;
          return (
            <li>{/^https?:\/\//.test(url) ? <a href={url} rel="noreferrer">{text}</a> : text}</li>
          );
        })}
        {!error && artifacts.length === 0 && <li class="quiet">{rest}</li>}
      </ul>
    </Section>
  );
}

/** The usual member of something that Sume wrote, or all of it if it has another shape. */
function textOf(value: unknown, member: string): string {
  const usual = objectOf(value)[member] ?? value;
  return typeof usual === "string" ? usual : JSON.stringify(value);
}

function Body({ submit, text }: { submit: Submit; text: string | null }): JSX.Element {
  if (text !== null) return <pre class="card padded"><Said text={text} /></pre>;
  const { body, fingerprint } = latest(submit).request;
  if (body && fingerprint !== null) {
    return (
      <p class="card empty">
        It is large, or is not text.{" "}
        <a href={`${apiLink(submit)}/request`} download="request">
          Download its {number(body.size)} bytes
        </a>
      </p>
    );
  }
  return (
    <p class="card empty">
      {isErased(latest(submit))
        ? "It was erased."
        : fingerprint === null
        ? "The job was found at Sume, without its request."
        : "It is no longer kept."}
    </p>
  );
}

function Facts({ submit }: { submit: Submit }): JSX.Element {
  const { tenant, batch, ids } = submit;
  const { request, number: attempt, deadline, maxSpendMicros } = latest(submit);
  const said = (text: string | undefined): Child => text && <Said text={text} />;
  const facts: Record<string, Child> = {
    "Tenant": tenant && <a href={listLink({ tenant })}>{said(tenant)}</a>,
    "Order": said(ids?.run?.order),
    "Format": said(ids?.run?.format),
    "Version": said(ids?.run?.version),
    "Message id": said(ids?.message?.id),
    "Item": ids?.message?.item,
    "Purpose": ids?.message?.purpose,
    "Batch": batch && <a href={linkTo("batch", { name: batch })}>{said(batch)}</a>,
    "Path": <Code text={request.path} />,
    [`Key at Sume, for attempt ${attempt}`]: <code>{latestKey(submit)}</code>,
    "Price limit": maxSpendMicros !== undefined && dollars(maxSpendMicros),
    "End of the caller's wait": deadline === null ? "None: it was handed over" : utc(deadline),
  };
  return (
    <dl class="card padded">
      {Object.entries(facts).filter(([, fact]) => fact).map(([name, fact]) => (
        <>
          <dt>{name}</dt>
          <dd>{fact}</dd>
        </>
      ))}
    </dl>
  );
}
