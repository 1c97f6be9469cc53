import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import { LIMITS } from "../../base/limits.ts";
import { PATHS } from "../links.ts";

/** How often a page asks for itself again. `fast` is for a countdown or a send under way. */
const REFRESH_MS = { fast: 1000, slow: 5000 };

export interface LayoutProps {
  title: string;
  /** Left out, the page stays as it is, as a confirmation must. */
  refresh?: keyof typeof REFRESH_MS;
  searched?: string;
  children: Child;
}

/** Only `main` is refreshed, so the search box keeps whatever is typed in it. */
export function Layout({ title, refresh, searched, children }: LayoutProps): JSX.Element {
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
            <img src={PATHS.icon} alt="" width="22" height="22" />sume-once
          </a>
          <form role="search" action={PATHS.search}>
            <input
              type="search"
              name="q"
              value={searched}
              maxlength={LIMITS.idChars}
              aria-label="Key, tenant, order or job id"
              placeholder="Key, tenant, order or job id"
              autocapitalize="off"
              spellcheck={false}
            />
            <button type="submit">Search</button>
          </form>
        </header>
        <p id="stale" role="status" />
        <main tabindex={-1} data-refresh-ms={refresh && REFRESH_MS[refresh]}>{children}</main>
      </body>
    </html>
  );
}
