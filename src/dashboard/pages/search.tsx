// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
import type { JSX } from "hono/jsx/jsx-runtime";
import { type CallerApp, type Matches, NEWEST_SCANNED } from "../../app.ts";
import { refuse } from "../../base/errors.ts";
import { LIMITS } from "../../base/limits.ts";
import { capitalised, number, submitsIn } from "../format.ts";
import { linkTo, listLink } from "../links.ts";
import type { Fields } from "../query.ts";
import { FILTER_NAMES } from "../words.ts";
import { Layout } from "./layout.tsx";
import { listPage } from "./list.tsx";
import { Said, Section } from "./parts.tsx";
import { SubmitRows } from "./submit_rows.tsx";

export async function searchPage(app: CallerApp, { q = "" }: Fields): Promise<JSX.Element> {
  const text = q.trim();
  if (text === "") return await listPage(app, {});
  if (text.length > LIMITS.idChars) {
    throw refuse("invalid_request", `Search for at most ${number(LIMITS.idChars)} characters.`);
  }
  const found = await app.workspace.search(text);
  return (
    <Layout title="Search" refresh="slow" searched={text}>
      <h1>
        Results for <Said text={text} />
      </h1>
      {found.length === 0 && <p class="card empty">No submit matches.</p>}
      {found.map((matches) => <Group matches={matches} />)}
      <p class="quiet">
        Whole ids and their beginnings are sought in the whole store, with capitals as written.
        Words from the middle of an id are sought in the newest {number(NEWEST_SCANNED)} submits.
      </p>
    </Layout>
  );
}

function Group({ matches }: { matches: Matches }): JSX.Element {
  const { field, how, submits, count, isExact, filter } = matches;
  const name = field === "key" ? "Key" : FILTER_NAMES[field];
  const title = {
    is: `${name} matches exactly`,
    begins: `${name} begins with it`,
    holds: "Holds these words",
  }[how];
  const hasMore = !isExact || count > submits.length;
  return (
    <Section title={title} aside={capitalised(submitsIn(matches))}>
      <SubmitRows submits={submits} none="" />
      <div class="buttons">
        {filter && hasMore && <a class="button" href={listLink(filter)}>List them all</a>}
        {filter?.batch && (
          <a class="button" href={linkTo("batch", { name: filter.batch })}>Open the batch</a>
        )}
        {filter?.tenant && (
          <a class="button" href={linkTo("spend", { tenant: filter.tenant })}>
            This tenant's spend
          </a>
        )}
        {filter?.tenant && (
          <a class="button" href={linkTo("budgets", { tenant: filter.tenant })}>Its budget</a>
        )}
        {!filter && hasMore && <p class="quiet">Type more of the id to see the others.</p>}
      </div>
    </Section>
  );
}
