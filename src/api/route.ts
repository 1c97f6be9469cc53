// A route is declared once. The router, the check of permission and input, and the OpenAPI document
// all come from that declaration.
import type { Hono } from "hono";
import * as v from "valibot";
import type { CallerApp } from "../app.ts";
import { type Permission, permit } from "../model/permissions.ts";
import { refuse } from "../base/errors.ts";
import type { JsonObject } from "../base/json.ts";
import { LIMITS } from "../base/limits.ts";
import { withBody } from "./body.ts";
import { readObject } from "../model/read_object.ts";
import { JSON_HEADERS } from "./refusals.ts";
import { check, type Fields, NOTHING, readQuery } from "./schemas.ts";

/** What the guard hands to Hono with each request, as `c.env`. */
export interface Guarded {
  Bindings: { app: CallerApp };
}

/** A request whose caller has the permission, and whose parts have passed their schemas. */
export interface Input<Params = unknown, Query = unknown, Body = unknown> {
  request: Request;
  app: CallerApp;
  params: Params;
  query: Query;
  body: Body;
}

export interface Route<
  Params extends Fields = Fields,
  Query extends Fields = Fields,
  Body extends v.GenericSchema = v.GenericSchema,
  Answer extends v.GenericSchema = v.GenericSchema,
> {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS";
  /** In Hono's form, such as `/submits/:key`. */
  path: string;
  /** OpenAPI's `operationId`. */
  id: string;
  summary: string;
  description?: string;
  needs: Permission;
  /** One field for each `:name` in the path. A value that does not fit is a 404. */
  params?: Params;
  /** Without it, any query is refused. */
  query?: Query;
  /** Without it, any body but an empty one or `{}` is refused. */
  body?: Body;
  /** The media type of a body that is not one JSON value. `body` then describes each part of it. */
  bodyType?: string;
  example?: JsonObject;
  /** The parts that the handler reads from the request by itself, because their exact text counts. */
  raw?: readonly ("query" | "body")[];
  /** The request headers that the handler obeys, and what each means. */
  headers?: Record<string, string>;
  /** The JSON of a success. Answers are checked against it by the compiler and the tests. */
  answer?: Answer;
  /** The statuses of a success, and what each means. The first is the usual one; the default is 200. */
  statuses?: Record<number, string>;
  /** What a success may be other than JSON, such as `text/csv`. */
  mediaTypes?: readonly string[];
  /** The statuses of its own refusals, apart from those that any route may give. */
  refusals?: readonly number[];
  /** Whether an error of Sume's may be passed on in the sidecar's envelope, with any status. */
  asksSume?: boolean;
  /** Whether an error may come just as Sume or another protocol words it, with any status. */
  relaysErrors?: boolean;
  /** Calls the app and renders what it gives: as the answer's value, or as a whole response. */
  handle(
    input: Input<v.InferOutput<Params>, v.InferOutput<Query>, v.InferOutput<Body>>,
  ): Answered<v.InferOutput<Answer>>;
}

type Answered<T> = T | Response | Promise<T | Response>;

/** Declares a route, and gives its handler the types of its schemas. */
export function route<
  Params extends Fields = typeof NOTHING,
  Query extends Fields = typeof NOTHING,
  Body extends v.GenericSchema = typeof NOTHING,
  Answer extends v.GenericSchema = v.NeverSchema<undefined>,
>(declared: Route<Params, Query, Body, Answer>): Route {
  return declared;
}

export function successStatus({ statuses }: Route): number {
  return Number(Object.keys(statuses ?? {})[0] ?? 200);
}

export function addRoute(router: Hono<Guarded>, route: Route): void {
  const checksQuery = !route.raw?.includes("query");
  const checksBody = route.method !== "GET" && !route.raw?.includes("body");
  const init = { status: successStatus(route), headers: JSON_HEADERS };
  const render = (answer: unknown): Response =>
    answer instanceof Response ? answer : new Response(JSON.stringify(answer), init);

  router.on(route.method, route.path, async (c) => {
    const { env: { app }, req: { raw: request } } = c;
    permit(app.caller, route.needs);
    const hasQuery = checksQuery && (route.query !== undefined || request.url.includes("?"));
    return render(
      await route.handle({
        request,
        app,
        params: route.params ? readParams(route.params, c.req.param()) : {},
        query: hasQuery ? readQuery(route.query ?? NOTHING, request.url) : {},
        body: checksBody ? await readJsonBody(app, request, route.body ?? NOTHING) : {},
      }),
    );
  });
}

function readParams(schema: Fields, given: Record<string, string>): JsonObject {
  const result = v.safeParse(schema, given, { abortEarly: true });
  if (result.success) return result.output;
  const [issue] = result.issues;
  throw refuse("not_found", `The ${v.getDotPath(issue)} ${issue.message}.`);
}

function readJsonBody(
  app: CallerApp,
  request: Request,
  schema: v.GenericSchema,
): Promise<unknown> {
  return withBody(
    app,
    request,
    LIMITS.smallBodyBytes,
    (bytes) => check(schema, bytes.length === 0 ? {} : readObject(bytes).value),
  );
}
