import type { JSX } from "hono/jsx/jsx-runtime";
import type { Failure } from "../../base/errors.ts";
import { explain } from "../words.ts";
import { Layout } from "./layout.tsx";
import { Said } from "./parts.tsx";

const TITLES: Record<number, string> = { 403: "Not allowed", 404: "Not found" };

export function ErrorPage({ cause }: { cause: Failure }): JSX.Element {
  const title = TITLES[cause.status] ?? "That did not work";
  return (
    <Layout title={title}>
      <div class="card dialog">
        <h1>{title}</h1>
        <p role="alert">
          <Said text={explain(cause)} />
        </p>
        <div class="buttons">
          <a class="button" href="/">Back to the overview</a>
        </div>
      </div>
    </Layout>
  );
}
