import type { JSX } from "hono/jsx/jsx-runtime";
import type { Page, Query } from "../../submits/listing.ts";
import { STATES } from "../../submits/submit.ts";
import { number } from "../format.ts";
import { linkTo } from "../links.ts";
import { type Found, KEYS_SCANNED } from "../search.ts";
import { Layout } from "./layout.tsx";
import { STATE_NAMES, SubmitRows } from "./parts.tsx";

export function ListPage({ query, page, now }: {
  query: Query;
  page: Page;
  now: number;
}): JSX.Element {
  const { state, prefix } = query;
  const title = state ? `${STATE_NAMES[state]} submits` : "All submits";
  const cursor = page.nextCursor;
  return (
    <Layout title={title} refresh="slow">
      <div>
        <h1>{title}</h1>
        {prefix && (
          <p class="quiet">
            Keys that begin with <code>{prefix}</code>
          </p>
        )}
      </div>
      <nav class="tabs" aria-label="State">
        {[undefined, ...STATES].map((other) => (
          <a
            href={linkTo("list", { state: other, prefix })}
            aria-current={other === state ? "page" : undefined}
          >
            {other ? STATE_NAMES[other] : "All"}
          </a>
        ))}
      </nav>
      <SubmitRows submits={page.submits} now={now} none={cursor ? "None on this page." : "None."} />
      {cursor && (
        <p>
          <a class="button" href={linkTo("list", { state, prefix, cursor })}>Next page</a>
        </p>
      )}
    </Layout>
  );
}

export function SearchPage({ text, found, now }: {
  text: string;
  found: Found;
  now: number;
}): JSX.Element {
  const { submits, morePrefix, cut, complete } = found;
  return (
    <Layout title="Search" refresh="slow" searched={text}>
      <h1>
        Results for <bdi>{text}</bdi>
      </h1>
      <SubmitRows
        submits={submits}
        now={now}
        none="No submit matches. Try the whole key, the tenant, or the job id."
      />
      {morePrefix !== undefined
        ? (
          <p>
            <a href={linkTo("list", { prefix: morePrefix })}>
              Every key that begins with <code>{morePrefix}</code>
            </a>
          </p>
        )
        : cut && <p class="quiet">More keys match. Add a word to narrow the search.</p>}
      {!complete && (
        <p class="quiet">
          Words inside a key were sought in only {number(KEYS_SCANNED)}{" "}
          submits of each state. To search them all, begin with the tenant, as in{" "}
          <code>acme:order-77</code>.
        </p>
      )}
    </Layout>
  );
}
