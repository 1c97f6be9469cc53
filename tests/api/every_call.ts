// Calls to every route, tool and page that a sidecar has, found by asking the sidecar itself. So a
// new one is covered without a change here.
import type { CallOptions } from "../support/call.ts";
import { assert, type Json, type Sidecar } from "../support/mod.ts";
import { rpc } from "./mcp_call.ts";

export interface Planned extends CallOptions {
  method: string;
  path: string;
  /** The permission that the OpenAPI document gives for it. */
  needs?: string;
}

/**
 * The texts to try in a parameter, header or field, under a word of its name, such as `key`. One whose
 * name has none of these words gets them all. `path` holds Sume's paths.
 */
export type Targets = Record<string, string[]>;

const MOST_PAGES = 150;

export async function everyRoute(sidecar: Sidecar, targets: Targets): Promise<Planned[]> {
  const { paths, components } = (await sidecar.call("/openapi.json")).json;
  /** A route with no example takes that of an earlier one with the same body. */
  const examples = new Map<Json, Json>();
  const planned: Planned[] = [];
  for (const [template, item] of Object.entries<Json>(paths)) {
    // The webhook is on a port of its own, where a signature is the only credential.
    if (item.servers) continue;
    for (const [verb, operation] of Object.entries<Json>(item)) {
      // One JSON value is also one line of JSON Lines.
      const [content] = Object.values<Json>(operation.requestBody?.content ?? {});
      const schema = components.schemas[content?.schema.$ref?.split("/").at(-1)] ?? content?.schema;
      const usual = content && (content.example ?? examples.get(schema) ?? {});
      if (content?.example) examples.set(schema, content.example);
      const bodies = content ? variants(schema, usual, targets) : [undefined];
      const inPlace = (place: string) => operation.parameters.filter((p: Json) => p.in === place);
      const queries = inPlace("query").flatMap(({ name, schema }: Json) =>
        valuesFor(schema, textsFor(name, targets)).map((value) =>
          `?${name}=${encodeURIComponent(value)}`
        )
      );
      const headers = inPlace("header").filter(({ name }: Json) => name !== "Prefer")
        .flatMap(({ name }: Json) => textsFor(name, targets).map((value) => ({ [name]: value })));

      const common = { method: verb.toUpperCase(), needs: operation["x-permission"], body: usual };
      for (const path of fill(template, inPlace("path"), targets)) {
        planned.push(
          ...bodies.map((body) => ({ ...common, path, body })),
          ...queries.map((query: string) => ({ ...common, path: path + query })),
          ...headers.map((headers: Json) => ({ ...common, path, headers })),
        );
      }
    }
  }
  return planned;
}

/** `usual` holds arguments for every tool that takes them. */
export async function everyTool(
  sidecar: Sidecar,
  targets: Targets,
  usual: Json,
): Promise<{ name: string; args: Json }[]> {
  const { tools } = (await rpc(sidecar, "tools/list", [])).json.result;
  return tools.flatMap(({ name, inputSchema }: Json) => {
    for (const field of inputSchema.required ?? []) {
      assert(field in usual, `Give the walk a value for ${field}, which ${name} needs`);
    }
    const taken = Object.entries(usual).filter(([field]) => field in inputSchema.properties);
    return variants(inputSchema, Object.fromEntries(taken), targets)
      .map((args) => ({ name, args }));
  });
}

/** The pages that the owner can reach by links, and the forms on them, filled in as they come. */
export async function everyPage(sidecar: Sidecar): Promise<Planned[]> {
  const pages = new Set(["/"]);
  const shapes = new Map<string, number>();
  const forms: Planned[] = [];
  for (const page of pages) {
    const { text } = await sidecar.call(page);
    for (const [, link] of text.matchAll(/(?:href|src|action)="(\/[^"#]*)/g)) {
      // A few pages of each kind are enough.
      const shape = link.replace(/=[^&]*/g, "");
      const seen = shapes.get(shape) ?? 0;
      if (pages.has(unescape(link)) || seen >= 8 || pages.size >= MOST_PAGES) continue;
      shapes.set(shape, seen + 1);
      pages.add(unescape(link));
    }
    for (
      const [, form, inside] of text.matchAll(/(<form[^>]*method="post"[^>]*>)(.*?)<\/form>/gis)
    ) {
      const fields = [...inside.matchAll(/name="([^"]+)"[^>]*? value="([^"]*)"/g)];
      forms.push({
        method: "POST",
        path: unescape(/action="([^"]+)"/.exec(form)?.[1] ?? page),
        headers: { "content-type": "application/x-www-form-urlencoded" },
        body: String(new URLSearchParams(fields.map(([, name, value]) => [name, unescape(value)]))),
      });
    }
  }
  return [...[...pages].map((path) => ({ method: "GET", path })), ...forms];
}

function fill(template: string, parameters: Json[], targets: Targets): string[] {
  if (template.endsWith("/v1/{path}")) {
    return targets.path.map((path) => template.replace("/v1/{path}", path));
  }
  return parameters.reduce(
    (paths: string[], { name, schema }: Json) =>
      paths.flatMap((path) =>
        valuesFor(schema, textsFor(name, targets)).map((value) =>
          path.replace(`{${name}}`, encodeURIComponent(value))
        )
      ),
    [template],
  );
}

/** `usual`, and `usual` with each field in turn set to each value that it might take. */
function variants(schema: Json, usual: Json, targets: Targets): Json[] {
  return [
    usual,
    ...Object.entries<Json>(schema.properties ?? {}).flatMap(([name, field]) =>
      valuesFor(field, textsFor(name, targets)).map((value, index) => ({
        ...usual,
        // Each request gets a key of its own, or all but the first would only meet a conflict.
        ..."key" in usual && { key: `${name}-${index}` },
        [name]: value,
      }))
    ),
  ];
}

function textsFor(name: string, targets: Targets): string[] {
  const word = Object.keys(targets).find((word) => name.toLowerCase().includes(word));
  return word ? targets[word] : Object.values({ ...targets, path: [], usd: [] }).flat();
}

function valuesFor(schema: Json, names: string[]): Json[] {
  if (schema.anyOf) return [...new Set(schema.anyOf.flatMap((one: Json) => valuesFor(one, names)))];
  if (schema.enum) return schema.enum;
  if (schema.type === "array") return valuesFor(schema.items, names).map((value) => [value]);
  return { string: names, boolean: [true], integer: [2] }[schema.type as string] ?? [];
}

function unescape(html: string): string {
  return html.replaceAll("&quot;", '"').replaceAll("&#39;", "'").replaceAll("&amp;", "&");
}
