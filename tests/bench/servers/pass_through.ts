// The ceiling: one Hono route that forwards a POST, and stores, parses and logs nothing.
import { Hono } from "hono";
import { serveScript } from "./script.ts";

const [upstreamUrl] = Deno.args;
const JSON_TYPE = { "content-type": "application/json" };

const app = new Hono().post("/v1/*", async (c) => {
  const answer = await fetch(upstreamUrl + c.req.path, {
    method: "POST",
    headers: { ...JSON_TYPE, "idempotency-key": c.req.header("idempotency-key")! },
    body: await c.req.raw.arrayBuffer(),
  });
  return new Response(await answer.arrayBuffer(), { status: answer.status, headers: JSON_TYPE });
});

serveScript(app.fetch);
