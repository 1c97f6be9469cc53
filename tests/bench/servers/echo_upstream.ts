// An upstream for large bodies. Unlike nginx's fixed answer, it reads each request to its end and,
// as Sume does, echoes it in the receipt. It parses nothing, so it stalls nobody.
import { Hono } from "hono";
import { PAID_PATH } from "../rig/calls.ts";
import { countBytes, zeros } from "../rig/zeros.ts";
import { receipt } from "./receipt.ts";
import { serveScript } from "./script.ts";

const INPUT = "the input";
let sends = 0;

const app = new Hono()
  .get("/count", (c) => c.json(sends))
  .post(PAID_PATH, async (c) => {
    sends++;
    const id = `job_${crypto.randomUUID()}`;
    const text = receipt(new URL(c.req.url).origin, id, c.req.header("idempotency-key")!, INPUT);
    const [before, after] = text.split(JSON.stringify(INPUT));
    const body = new Blob([before, await c.req.raw.arrayBuffer(), after]);
    return new Response(body, { status: 202, headers: { "content-type": "application/json" } });
  })
  .post("/v1/files/upload", async (c) => c.json({ bytes: await countBytes(c.req.raw.body!) }))
  .get("/v1/files/:mebibytes", (c) => c.body(zeros(Number(c.req.param("mebibytes")))));

serveScript(app.fetch);
