// A confirmation is a page that does not refresh, so nothing can close it or move its button.
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Failure } from "../../base/errors.ts";
import type { Offer } from "../actions/action.ts";
import { explain, fieldOf } from "../words.ts";
import { MISTAKE_ID, WrongField } from "./field.tsx";
import { Layout } from "./layout.tsx";
import { Said } from "./parts.tsx";

export interface ConfirmProps {
  offer: Offer;
  /** Where the form goes. */
  action: string;
  /** Set if the person has confirmed once, and more is at stake now than they saw. */
  asksAgain?: boolean;
  /** Why the service refused what the person confirmed. */
  mistake?: Failure;
}

export function Confirm({ offer, action, asksAgain, mistake }: ConfirmProps): JSX.Element {
  const { label, details, costs, stake, back } = offer;
  return (
    <Layout title={label}>
      <form class="card dialog" method="post" action={action}>
        <h1>{label}?</h1>
        {asksAgain && (
          <p class="notice warn" role="alert">
            Nothing was done, because what this would do has changed since you were asked. Check it
            again.
          </p>
        )}
        {mistake && (
          <p id={MISTAKE_ID} class="notice bad" role="alert">
            <Said text={explain(mistake)} />
          </p>
        )}
        <WrongField.Provider value={mistake && fieldOf(mistake)}>{details}</WrongField.Provider>
        {costs && <p class="notice warn">This can cost money.</p>}
        {asksAgain && stake?.mark === undefined && (
          <label class="check">
            <input type="checkbox" name="even_if_more" /> Go on even if still more have come
          </label>
        )}
        <input type="hidden" name="opened" value={crypto.randomUUID()} />
        <input type="hidden" name="seen_count" value={stake?.count} />
        <input type="hidden" name="seen_micros" value={stake?.micros} />
        <input type="hidden" name="seen_mark" value={stake?.mark} />
        <div class="buttons">
          <a class="button" href={back}>Go back</a>
          <button type="submit" class="primary">{label}</button>
        </div>
      </form>
    </Layout>
  );
}
