import type { JSX } from "hono/jsx/jsx-runtime";
import type { Failure } from "../../base/errors.ts";
import type { Submit } from "../../submits/submit.ts";
import { linkTo } from "../links.ts";
import { Layout } from "./layout.tsx";
import { ChargeCard } from "./parts.tsx";

export function ProblemPage({ cause, submit }: { cause: Failure; submit?: Submit }): JSX.Element {
  const title = cause.status === 404 ? "Not found" : "That did not work";
  return (
    <Layout title={title}>
      <div class="card dialog">
        <h1>{title}</h1>
        <p role="alert">{cause.error.message}</p>
        {submit && <ChargeCard submit={submit} />}
        <div class="buttons">
          <a class="button" href={submit ? linkTo("submit", { key: submit.key }) : "/"}>
            Back to the {submit ? "submit" : "overview"}
          </a>
        </div>
      </div>
    </Layout>
  );
}
