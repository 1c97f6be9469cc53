import type * as v from "valibot";
import { may, NOBODY } from "../../model/permissions.ts";
import { CODES } from "../../base/errors.ts";
import { type JsonObject, objectOf } from "../../base/json.ts";
import { AnyFailure, Failure } from "../answers.ts";
import type { Route } from "../route.ts";
import { type Components, fieldsOf } from "./components.ts";

/** A route's declaration, less what only serving it needs. */
export type Described = Omit<Route, "handle">;

const TEXT = { type: "string" };

/** Hono's `/submits/:key` and `/v1/*` as OpenAPI writes them. */
export function templateOf(path: string): string {
  return path.replace(/:(\w+)/g, "{$1}").replace("*", "{path}");
}

export function operation(route: Described, components: Components): JsonObject {
  return {
    operationId: route.id,
    summary: route.summary,
    description: route.description,
    "x-permission": route.needs,
    security: may(NOBODY, route.needs) ? [] : undefined,
    parameters: parameters(route, components),
    requestBody: route.body && {
      required: true,
      content: {
        [route.bodyType ?? "application/json"]: {
          schema: components.use(route.body),
          example: route.example,
        },
      },
    },
    responses: { ...successes(route, components), ...refusals(route, components) },
  };
}

function parameters(route: Described, components: Components): JsonObject[] {
  const each = (schema: v.GenericSchema | undefined, place: JsonObject): JsonObject[] =>
    (schema ? fieldsOf(components.inline(schema)) : []).map((
      [name, { description, examples, ...rules }],
    ) => ({ name, ...place, description, example: (examples as unknown[])?.[0], schema: rules }));
  const rest = {
    name: "path",
    in: "path",
    required: true,
    description: "The rest of Sume's path. It may hold slashes.",
    schema: TEXT,
  };
  return [
    ...route.path.endsWith("*") ? [rest] : [],
    ...each(route.params, { in: "path", required: true }),
    // An empty value counts as left out, except for a flag, where it might have been meant as true.
    ...each(route.query, { in: "query" }).map((parameter) => ({
      ...parameter,
      allowEmptyValue: objectOf(parameter.schema).type !== "boolean",
    })),
    ...Object.entries(route.headers ?? {}).map(([name, description]) => ({
      name,
      in: "header",
      description,
      schema: TEXT,
    })),
  ];
}

function successes(route: Described, components: Components): JsonObject {
  const content = {
    ...route.answer && { "application/json": { schema: components.use(route.answer) } },
    ...Object.fromEntries((route.mediaTypes ?? []).map((type) => [type, {}])),
  };
  return Object.fromEntries(
    Object.entries(route.statuses ?? { 200: "Success." })
      .map(([status, description]) => [status, { description, content }]),
  );
}

/** The sidecar's own refusals, each listing the error codes that have its status. */
function refusals(route: Described, components: Components): JsonObject {
  const refusal = (description: string): JsonObject => ({
    description,
    headers: {
      "Retry-After": { description: "Seconds, if retryable.", schema: { type: "integer" } },
    },
    content: {
      "application/json": { schema: components.use(route.relaysErrors ? AnyFailure : Failure) },
    },
  });
  const statuses = [
    400,
    503,
    ...may(NOBODY, route.needs) ? [] : [401, 403],
    ...route.params ? [404] : [],
    ...route.method === "GET" ? [] : [408, 413, 504],
    ...route.refusals ?? [],
  ];
  const own = statuses.map((status) => {
    const codes = Object.entries(CODES).filter(([, [its]]) => its === status);
    return [status, refusal(codes.map(([code]) => `\`${code}\``).join(", "))];
  });
  return {
    ...Object.fromEntries(own),
    ...route.asksSume && { default: refusal("Sume's own status and error.") },
    ...route.relaysErrors && { default: refusal("An error that is passed on unchanged.") },
  };
}
