import { type Context, Hono } from "hono";
import * as v from "valibot";
import { amount, checked, InvalidInput } from "./checked.ts";
import type { FaultInput } from "./fault_script.ts";
import { isLoopback } from "./is_loopback.ts";
import { endStatusSchema } from "./settings.ts";
import type { Simulator } from "./simulator.ts";

export const CONTROL_PATH = "/_simulator";

const topUpSchema = v.strictObject({ usd: amount });
const finishSchema = v.strictObject({ status: v.optional(endStatusSchema) });
const changesSchema = v.record(v.string(), v.unknown());
const ledgerSchema = v.strictObject({ key: v.optional(v.string()) });

/** The simulator's controls over HTTP, for tests in any language. */
export function controlApi(simulator: Simulator): Hono {
  const app = new Hono().basePath(CONTROL_PATH);
  const refuse = (c: Context, status: 400 | 403 | 404, message: string): Response =>
    c.json({ error: { message } }, status);
  const action = (path: string, act: (body: unknown, c: Context) => void): void => {
    app.post(path, async (c) => {
      act(await readJson(c), c);
      return c.body(null, 204);
    });
  };

  // The ledger holds the API keys that apps sent, so no web page may reach it.
  app.use(async (c, next) => {
    if (isLoopback(`http://${c.req.header("host")}`) && !c.req.header("origin")) {
      return await next();
    }
    return refuse(c, 403, "The controls take no calls from web pages or under other host names");
  });

  app.get("/ledger", (c) => {
    const { key } = checked(ledgerSchema, c.req.query());
    const charges = simulator.charges(key);
    const jobIds = new Set(charges.map(({ jobId }) => jobId));
    const deliveries = simulator.deliveries().filter(({ jobId }) => jobIds.has(jobId));
    return c.json({ sends: simulator.sends({ key }), charges, deliveries });
  });
  app.get("/wallet", (c) => c.json(simulator.wallet()));
  app.get("/load", (c) => c.json(simulator.load()));
  app.get("/settings", (c) => c.json(simulator.settings));
  action("/settings", (body) => simulator.configure(checked(changesSchema, body)));
  app.get("/faults", (c) => c.json({ faults: simulator.faults, held: simulator.held }));
  action("/faults", (body) => simulator.addFaults(...[body].flat() as FaultInput[]));
  action("/clear-faults", () => simulator.clearFaults());
  action("/release", () => simulator.release());
  action("/top-up", (body) => simulator.topUp(checked(topUpSchema, body).usd));
  action("/forget-keys", () => simulator.forgetKeys());
  action(
    "/jobs/:id/finish",
    (body, c) => simulator.finishJob(c.req.param("id") ?? "", checked(finishSchema, body).status),
  );
  action("/reset", () => simulator.reset());

  app.notFound((c) => refuse(c, 404, "There is no such control; see docs/simulator.md"));
  app.onError((error, c) => {
    if (error instanceof InvalidInput) return refuse(c, 400, error.message);
    throw error;
  });
  return app;
}

async function readJson(c: Context): Promise<unknown> {
  const text = await c.req.text();
  try {
    return JSON.parse(text.trim() || "{}");
  } catch {
    throw new InvalidInput("The body must be JSON");
  }
}
