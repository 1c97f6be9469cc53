// The ceiling: one Hono route on the sidecar's transport that stores, parses and logs nothing.
import { serve } from "@hono/node-server";
import { Hono } from "hono";
import { systemRuntime } from "../../../src/base/runtime.ts";
import { concat } from "../../../src/base/text.ts";
import { announce } from "./script.ts";

const [origin] = Deno.args;
const JSON_TYPE = { "content-type": "application/json" };

const app = new Hono().post("/v1/*", async (c) => {
  const { status, body } = await systemRuntime.http({
    origin,
    path: c.req.path,
    method: "POST",
    headers: { ...JSON_TYPE, "idempotency-key": c.req.header("idempotency-key")! },
    body: await c.req.raw.bytes(),
  }).response;
  return new Response(concat(await Array.fromAsync(body)), { status, headers: JSON_TYPE });
});

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 }, announce);
