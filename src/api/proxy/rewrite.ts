import { skipSpace, type Span, spans } from "../../base/json.ts";

/**
 * Points the `data.*_url` members of one of Sume's answers at the sidecar, since clients follow
 * them, and sets `idempotency_hit` if `hit` is given. Every other byte stays as Sume wrote it.
 */
export function rewrite(json: string, upstream: string, origin: string, hit?: boolean): string {
  if (json[skipSpace(json, 0)] !== "{") return json;
  const top = spans(json);
  const data = top.get("data");
  const start = data && json[data.start] === "{" ? data.start : skipSpace(json, 0);
  const members = start === data?.start ? spans(json, start) : top;

  const edits: Edit[] = [];
  for (const [name, span] of members) {
    if (!(name as string).endsWith("_url") || json[span.start] !== '"') continue;
    const url: string = JSON.parse(json.slice(span.start, span.end));
    if (!url.startsWith(`${upstream}/v1/`)) continue;
    edits.push([span, JSON.stringify(origin + url.slice(upstream.length))]);
  }
  if (hit !== undefined) {
    for (const flag of new Set([members.get("idempotency_hit"), top.get("idempotency_hit")])) {
      if (flag) edits.push([flag, String(hit)]);
    }
    if (hit && !members.has("idempotency_hit")) {
      const at = start + 1;
      edits.push([{ start: at, end: at }, `"idempotency_hit":true${members.size > 0 ? "," : ""}`]);
    }
  }
  return withEdits(json, edits);
}

/** A part of a text, and what to put in its place. */
export type Edit = [Span, string];

export function withEdits(json: string, edits: Edit[]): string {
  let [text, done] = ["", 0];
  for (const [span, replacement] of edits.sort(([a], [b]) => a.start - b.start)) {
    text += json.slice(done, span.start) + replacement;
    done = span.end;
  }
  return text + json.slice(done);
}
