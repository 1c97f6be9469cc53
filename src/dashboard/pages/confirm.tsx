// A confirmation is a page that does not refresh, so nothing can close it or move its button.
import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Services } from "../../api/services.ts";
import type { Submit } from "../../submits/submit.ts";
import type { Pause } from "../../scheduler/pauses.ts";
import { type ActionName, ACTIONS } from "../actions.ts";
import { counted } from "../format.ts";
import { linkTo } from "../links.ts";
import { PAUSE_TITLES } from "./attention.tsx";
import { Layout } from "./layout.tsx";
import { ChargeCard, ErrorLine, KeyAsTyped } from "./parts.tsx";

export function ConfirmAction({ services, submit, name }: {
  services: Services;
  submit: Submit;
  name: ActionName;
}): JSX.Element {
  const { key, attempt } = submit;
  const { label, effect, costs } = ACTIONS[name];
  const sends = name === "attempt" || name === "resend";
  return (
    <Confirm
      label={label(submit)}
      costs={costs}
      action={linkTo("act", { key, action: name })}
      back={linkTo("submit", { key })}
    >
      <div>
        <p class="key">{key}</p>
        <KeyAsTyped of={key} />
      </div>
      <ChargeCard submit={submit} />
      <p>{effect}</p>
      {sends && services.limiter.pauses.get("account") && (
        <p>
          The account pause does not hold this send, and ends if Sume accepts it.{" "}
          {queuedNote(services)}
        </p>
      )}
      <input type="hidden" name="seen_attempt" value={attempt} />
      {name === "adopt" && (
        <label>
          Job id
          <input name="job_id" required autocapitalize="off" spellcheck={false} />
        </label>
      )}
    </Confirm>
  );
}

export function ConfirmLift(
  { services, pause: { scope, cause } }: { services: Services; pause: Pause },
): JSX.Element {
  const holdsPaid = scope !== "read";
  return (
    <Confirm
      label={`Lift the ${scope} pause`}
      costs={holdsPaid}
      action={linkTo("lift", { scope })}
      back="/"
    >
      <div>
        <p>{PAUSE_TITLES[scope]}.</p>
        <ErrorLine cause={cause} />
      </div>
      <p>
        {scope === "account"
          ? "Put the account right first, or Sume will reject the next submits too."
          : "This pause ends by itself. Lifting it sends before Sume may be ready."}{" "}
        {holdsPaid && queuedNote(services)}
      </p>
    </Confirm>
  );
}

function queuedNote({ records }: Services): string {
  return `${counted(records.store.count("queued"), "queued submit")} can then be sent and charged.`;
}

function Confirm({ label, costs, action, back, children }: {
  label: string;
  costs: boolean;
  action: string;
  back: string;
  children: Child;
}): JSX.Element {
  return (
    <Layout title={label}>
      <form class="card dialog" method="post" action={action}>
        <h1>{label}?</h1>
        {children}
        {costs && <p class="caution">This can cost money.</p>}
        <div class="buttons">
          <a class="button" href={back}>Cancel</a>
          <button type="submit" class="primary">{label}</button>
        </div>
      </form>
    </Layout>
  );
}
