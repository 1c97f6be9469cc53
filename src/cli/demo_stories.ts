import type { SubmitView } from "../api/answers.ts";
import { parseUsd, toUsd } from "../base/money.ts";
import type { Simulator } from "../simulator/simulator.ts";
import { CommandError, EXIT } from "./exit.ts";
import { count, print } from "./output.ts";

export const DEMO_PATH = "/v1/video-1.0/generate";

const COPIES = 5;
const LOOP_CALLS = 50;
const LOOP_BUDGET_USD = 2;

/** Plays each story against the sidecar at `url`. Every figure is read back from `sume`. */
export async function tellStories(sume: Simulator, url: string): Promise<void> {
  const call = async (path: string, body?: string): Promise<SubmitView> => {
    const response = await fetch(url + path, { method: body ? "POST" : "GET", body });
    if (response.ok) return await response.json();
    throw wentWrong(await response.text());
  };
  const submit = (key: string): Promise<SubmitView> =>
    call(
      "/submits",
      JSON.stringify({ key, path: DEMO_PATH, body: { prompt: `A film of ${key}` } }),
    );
  const tell = async (title: string, key: string, play: () => Promise<string>): Promise<void> => {
    print("");
    print(title);
    print(`   ${await play()}`);
    const charges = sume.charges(key).length;
    print(
      `   Sume's ledger: ${count(sume.sends({ key }).length, "send")}, ${count(charges, "charge")}`,
    );
    if (charges !== 1) throw wentWrong(`${key} should have had one charge.`);
  };

  await tell(
    `1. A duplicate: the app asks for order-1 ${COPIES} times at once.`,
    "order-1",
    async () => {
      const answers = await Promise.all(Array.from({ length: COPIES }, () => submit("order-1")));
      const jobs = new Set(answers.map(({ job }) => job?.id));
      return `The ${answers.length} answers name ${count(jobs.size, "job")}: ${
        [...jobs].join(", ")
      }.`;
    },
  );

  await tell(
    "2. A lost answer: Sume charges for order-2, then the connection breaks.",
    "order-2",
    async () => {
      sume.addFaults({ kind: "reset", when: "after", key: "order-2" });
      const { job } = await submit("order-2");
      return `The sidecar sent the same key again, and the app got ${job?.id}.`;
    },
  );

  await tell(
    "3. A 429: Sume refuses order-3 and asks for a second's pause.",
    "order-3",
    async () => {
      sume.addFaults({
        kind: "error",
        code: "rate_limited",
        retryAfter: 1,
        retryAfterSeconds: 1,
        key: "order-3",
      });
      const { job } = await submit("order-3");
      const [refused, resent] = sume.sends({ key: "order-3" });
      const seconds = ((resent.at - refused.at) / 1000).toFixed(1);
      return `The sidecar waited ${seconds} s, and the app got ${job?.id}.`;
    },
  );

  await tell(
    "4. A result: the app submits order-4 and waits for its job to finish.",
    "order-4",
    async () => {
      await submit("order-4");
      const { job } = await call("/submits/order-4?until=finished");
      const [artifact] = job?.artifacts as { url: string }[];
      return `${job?.id} is ${job?.status}: ${artifact.url}`;
    },
  );

  await tellOfRunawayLoop(sume, url);
}

/** Keys cannot help here, since each call has a new one. A budget does. */
async function tellOfRunawayLoop(sume: Simulator, url: string): Promise<void> {
  const send = async (method: string, path: string, body: unknown): Promise<number> => {
    const response = await fetch(url + path, { method, body: JSON.stringify(body) });
    const text = await response.text();
    if (response.ok || text.includes("budget_exceeded")) return response.status;
    throw wentWrong(text);
  };
  print("");
  print(
    `5. A runaway loop: a bug makes ${LOOP_CALLS} new orders at once for a tenant whose budget ` +
      `is $${LOOP_BUDGET_USD} a month.`,
  );
  await send("PUT", "/budgets/tenants/acme", { month_usd: LOOP_BUDGET_USD });
  const statuses = await Promise.all(
    Array.from({ length: LOOP_CALLS }, (_, index) =>
      send("POST", "/submits", {
        key: `loop-${index}`,
        tenant: "acme",
        path: "/v1/video-router/generate",
        body: { model: "clip", prompt: "The same film again" },
      })),
  );
  const refused = statuses.filter((status) => status === 403).length;
  print(
    `   The sidecar refused ${refused} of them with 403 budget_exceeded, and sent those nowhere.`,
  );
  const charges = sume.charges().filter(({ key }) => key?.startsWith("loop-"));
  const micros = charges.reduce((sum, { usd }) => sum + parseUsd("usd", usd), 0);
  print(`   Sume's ledger: ${count(charges.length, "charge")}, $${toUsd(micros)} in all`);
  if (micros > parseUsd("budget", LOOP_BUDGET_USD)) throw wentWrong("The budget was passed.");
}

function wentWrong(what: string): CommandError {
  return new CommandError(EXIT.failed, "demo_failed", `The demo went wrong: ${what}`);
}
