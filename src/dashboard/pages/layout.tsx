import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { LIMITS } from "../../base/limits.ts";
import { PATHS } from "../links.ts";
import { useView } from "../view.tsx";

/** How often a page asks for itself again. `fast` is for a countdown or a send under way. */
const REFRESH_MS = { fast: 1000, slow: 5000 };

const SECTIONS: [name: string, ...paths: string[]][] = [
  ["Overview", PATHS.overview],
  ["Submits", PATHS.list, PATHS.submit, PATHS.search],
  ["Batches", PATHS.batches, PATHS.batch],
  ["Spend", PATHS.spend],
  ["Budgets", PATHS.budgets],
  ["Events", PATHS.events],
];

export interface LayoutProps {
  title: string;
  /** Left out, the page stays as it is, as a confirmation must. */
  refresh?: keyof typeof REFRESH_MS;
  searched?: string;
  children: Child;
}

/** Only `main` is refreshed, so the search box keeps what is typed in it, and a notice stays. */
export function Layout({ title, refresh, searched, children }: LayoutProps): JSX.Element {
  const { path, notice } = useView();
  return (
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta name="color-scheme" content="light dark" />
        <title>{`${title} · sume-once`}</title>
        <link rel="icon" href={PATHS.icon} />
        <link rel="stylesheet" href={PATHS.style} />
        <script type="module" src={PATHS.script} />
      </head>
      <body>
        <header>
          <a class="brand" href="/">
            <img src={PATHS.icon} alt="" width="22" height="22" />
            <span>sume-once</span>
          </a>
          <nav class="tabs" aria-label="Sections">
            {SECTIONS.map(([name, ...paths]) => (
              <a href={paths[0]} aria-current={paths.includes(path) ? "page" : undefined}>{name}</a>
            ))}
          </nav>
          <form role="search" action={PATHS.search}>
            <input
              type="search"
              name="q"
              value={searched}
              maxlength={LIMITS.idChars}
              aria-label="Order, tenant, message id, job id, batch or key"
              placeholder="Order, tenant or any id"
              autocapitalize="off"
              spellcheck={false}
            />
            <button type="submit">Search</button>
          </form>
        </header>
        <p id="stale" role="status" />
        {notice && <p id="done" class={`notice ${notice.tone}`} role="alert">{notice.text}</p>}
        <main tabindex={-1} data-refresh-ms={refresh && REFRESH_MS[refresh]}>{children}</main>
      </body>
    </html>
  );
}
