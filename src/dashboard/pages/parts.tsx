// deno-lint-ignore-file jsx-key -- rendered once on the server, where keys have no use
// The pieces that several pages share.
import type { Child } from "hono/jsx";
import type { JSX } from "hono/jsx/jsx-runtime";
import type { Failure } from "../../base/errors.ts";
import { isoTime } from "../../base/text.ts";
import type { ActionName } from "../actions/all.ts";
import { ago, utc } from "../format.ts";
import { linkTo, type Params } from "../links.ts";
import { useView } from "../view.tsx";
import { explain, type Tone } from "../words.ts";

/** Marks that change the direction of text, and control characters other than white space. */
const UNSEEN = /(\p{Bidi_Control}|[^\P{Cc}\t\n\r])/u;

/**
 * Text that someone else wrote. Its direction is its own, and a character that cannot be seen is
 * shown by its code, in a box from which it can reorder nothing.
 */
export function Said({ text }: { text: string }): JSX.Element {
  const parts = text.split(UNSEEN).map((part, index) => {
    if (index % 2 === 0) return part;
    const code = part.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
    return <span class="mark" data-code={`U+${code}`}>{part}</span>;
  });
  return <bdi>{parts}</bdi>;
}

export function Code({ text }: { text: string }): JSX.Element {
  return (
    <code>
      <Said text={text} />
    </code>
  );
}

export function Section({ title, aside, children }: {
  title: Child;
  aside?: Child;
  children: Child;
}): JSX.Element {
  return (
    <section>
      <div class="heading">
        <h2>{title}</h2>
        <span class="quiet">{aside}</span>
      </div>
      {children}
    </section>
  );
}

export function Rows({ none, children }: { none: string; children: Child[] }): JSX.Element {
  return children.length === 0
    ? <p class="card empty">{none}</p>
    : <ul class="card rows">{children}</ul>;
}

export function Row({ tone, label, end, children }: {
  tone: Tone;
  label: string;
  end?: Child;
  children: Child;
}): JSX.Element {
  return (
    <li>
      <span class={`badge ${tone}`}>{label}</span>
      <div class="what">{children}</div>
      <div class="end">{end}</div>
    </li>
  );
}

/** Large figures side by side, each under its name. */
export function Figures({ of }: { of: [name: string, figure: string][] }): JSX.Element {
  return (
    <dl class="card figures">
      {of.map(([name, figure]) => (
        <div>
          <dt>{name}</dt>
          <dd class="figure">{figure}</dd>
        </div>
      ))}
    </dl>
  );
}

/** A bar in parts, each as a share of `whole`. The words beside it say the same. */
export function Bar({ parts, whole }: { parts: [Tone, number][]; whole: number }): JSX.Element {
  let x = 0;
  const rects = parts.filter(([, size]) => size > 0).map(([tone, size]) => {
    const width = 100 * Math.min(size / whole, 1);
    x += width;
    return <rect class={tone} x={x - width} width={width} height="1" />;
  });
  return (
    <svg class="bar" aria-hidden="true" viewBox="0 0 100 1" preserveAspectRatio="none">{rects}</svg>
  );
}

export function Ago({ at }: { at: number }): JSX.Element {
  return <time datetime={isoTime(at)} title={utc(at)}>{ago(at, useView().now)}</time>;
}

export function KeyLink({ of }: { of: string }): JSX.Element {
  return <a class="key" href={linkTo("submit", { key: of })}>{of}</a>;
}

/** A link to an action's confirmation, which only those who may act can see. */
export function ActionLink({ action, params, label, name, small }: {
  action: ActionName;
  params?: Params;
  label: string;
  /** What a screen reader says, where the label alone does not tell it from its neighbours. */
  name?: string;
  small?: boolean;
}): JSX.Element {
  const href = linkTo("act", { action, ...params });
  const link = <a class={small ? undefined : "button"} href={href} aria-label={name}>{label}…</a>;
  return <>{useView().mayAct && link}</>;
}

export function NextPage({ href }: { href: string | null }): JSX.Element {
  return <div class="buttons">{href && <a class="button" href={href}>Next page</a>}</div>;
}

export function ErrorLine({ cause }: { cause: Failure | undefined }): JSX.Element {
  return (
    <>
      {cause && (
        <p class="quiet message">
          <Code text={cause.error.code} /> <Said text={explain(cause)} />
        </p>
      )}
    </>
  );
}
