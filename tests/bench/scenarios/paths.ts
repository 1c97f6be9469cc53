import { join } from "node:path";
import { signWebhook } from "../../../src/simulator/webhooks.ts";
import type { Options } from "../options.ts";
import { type Call, get, handOverCall, post, submitCall } from "../rig/calls.ts";
import { expectSends, load, loadSending, reserveNumbers, type Upstream } from "../rig/load.ts";
import { medians, printTable, progress, repeat } from "../rig/report.ts";
import { Rig } from "../rig/rig.ts";
import { storeKeys, warmUp } from "../rig/submit_speed.ts";
import { startNginx } from "../servers/nginx.ts";
import { ARTIFACTS, USUAL_POLL_SECONDS } from "../servers/receipt.ts";
import { type Sidecar, startSidecar } from "../servers/sidecar.ts";

const SECRET = "bench-secret";
const SIGNATURE = "x-sume-webhook-signature";
const WEBHOOK = JSON.stringify({
  event: "job.completed",
  request_id: "job_{n}",
  job_id: "job_{n}",
  status: "OK",
  payload: { artifacts: ARTIFACTS },
});

type Rates = Record<string, number>;

/** The rates of everything but plain submits. */
export async function paths(options: Options): Promise<void> {
  const rates = medians(
    await repeat(options.rounds, async (round) => {
      const rates = { ...await withoutEvents(options), ...await withEvents(options) };
      progress(`round ${round}`, rates);
      return rates;
    }),
  );
  printTable([["64 connections", "each second"], ...Object.entries(rates)]);
}

async function withoutEvents(options: Options): Promise<Rates> {
  await using rig = new Rig(options);
  const upstream = await startNginx(rig);
  const sidecar = await startSidecar(rig, upstream.url, { SUME_WEBHOOK_SECRET: SECRET });
  const { url } = sidecar;
  const count = options.jobs;

  const read = get(`${url}/v1/jobs/job_{n}/status`);
  await warmUp(rig, upstream, [read, submitCall(url)]);
  const relayed = await loadSending(rig, upstream, read);

  const handOver = await timeUntilCounted(rig, upstream, handOverCall(url));

  const ownId = submitCall(url);
  ownId.body = ownId.body!.replace("{key}", "job_{n}");
  const { first } = await loadSending(rig, upstream, ownId, { count });
  const keys = await storeKeys(rig, upstream, submitCall(url));

  // From here on the sidecar may read jobs, so the upstream's count is no longer a count of sends.
  const shown = await load(rig, get(`${url}/submits/{key}`), keys);
  const { call, lines } = await signWebhooks(rig, sidecar, first);
  const webhooks = await load(rig, call, { first, lines, count });
  const repeated = await load(rig, call, { first, lines, count });

  return {
    "relayed reads": relayed.perSecond,
    "GET /submits/{key}": shown.perSecond,
    "handed-over submits, stored": handOver.answered,
    "handed-over submits, stored and sent": handOver.counted,
    "webhooks for known jobs": webhooks.perSecond,
    "the same webhooks again": repeated.perSecond,
  };
}

async function withEvents(options: Options): Promise<Rates> {
  await using rig = new Rig(options);
  const [upstream, app] = [await startNginx(rig, USUAL_POLL_SECONDS), await startNginx(rig)];
  const sidecar = await startSidecar(rig, upstream.url, {
    SUME_WEBHOOK_SECRET: SECRET,
    ONCE_EVENTS_URL: `${app.url}/events`,
  });
  // Jobs that this store never submitted, so that no poll can find their end first.
  const first = reserveNumbers();
  const { call, lines } = await signWebhooks(rig, sidecar, first);
  const byWebhook = await timeUntilCounted(rig, app, call, { first, lines });
  const byPoll = await timeUntilCounted(rig, app, submitCall(sidecar.url));
  return {
    "webhook to delivered event": byWebhook.counted,
    "submit to poll to delivered event, with Sume's 2 s wait": byPoll.counted,
  };
}

/** Makes `--jobs` calls: their rate to the last answer, and to the last request at `receiver`. */
async function timeUntilCounted(
  rig: Rig,
  receiver: Upstream,
  call: Call,
  shape: { first?: number; lines?: string } = {},
): Promise<{ answered: number; counted: number }> {
  const count = rig.options.jobs;
  const before = await receiver.sends();
  const start = performance.now();
  const [{ perSecond }, ms] = await Promise.all([
    load(rig, call, { ...shape, count }),
    expectSends(receiver, before, count).then(() => performance.now() - start),
  ]);
  return { answered: perSecond, counted: count / ms * 1000 };
}

/** Signs ahead of time, so that the load costs no more CPU than any other. */
async function signWebhooks(
  rig: Rig,
  { webhookUrl }: Sidecar,
  first: number,
): Promise<{ call: Call; lines: string }> {
  const now = Date.now();
  const sign = (body: string): Record<string, string> => signWebhook([SECRET], body, now);
  const signatures = Array.from(
    { length: rig.options.jobs },
    (_, index) => sign(WEBHOOK.replaceAll("{n}", String(first + index)))[SIGNATURE],
  );
  const lines = join(rig.folder, "signatures.txt");
  await Deno.writeTextFile(lines, signatures.join("\n"));
  const call = post(new URL("/webhooks/sume", webhookUrl).href, WEBHOOK, {
    ...sign(WEBHOOK),
    [SIGNATURE]: "{line}",
  });
  return { call, lines };
}
