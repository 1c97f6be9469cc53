import type { RigOptions } from "../support/rig.ts";
import {
  Sidecar,
  type SimulatorServer,
  startSimulator,
  until,
  WEBHOOK_SECRET,
} from "../support/mod.ts";
import { Denokv, KV_TOKEN } from "./replicas_denokv.ts";
import { KvRelay } from "./replicas_relay.ts";

export const HAND_OVER = { headers: { prefer: "respond-async" } };

export interface Cluster extends AsyncDisposable {
  sume: SimulatorServer;
  denokv: Denokv;
  /** In the sidecars' way only with `relayed`. */
  relay: KvRelay;
  sidecars: Sidecar[];
  /** Starts one more sidecar on the same store. */
  join(): Promise<Sidecar>;
}

/** Real sidecars that share a real `denokv`, in front of one simulated Sume. */
export async function startCluster(
  size: number,
  options: RigOptions & { relayed?: boolean } = {},
): Promise<Cluster> {
  await using starting = new AsyncDisposableStack();
  const sume = starting.use(
    await startSimulator({ webhookSecrets: [WEBHOOK_SECRET], pollSeconds: 0.05, ...options.sume }),
  );
  const denokv = await starting.use(new Denokv()).start();
  const relay = starting.use(await new KvRelay(denokv.port).start());
  const running = starting.use(new AsyncDisposableStack());
  const env = {
    ONCE_KV: options.relayed ? relay.url : denokv.url,
    DENO_KV_ACCESS_TOKEN: KV_TOKEN,
    ...options.env,
  };
  const join = () => running.use(new Sidecar(sume.url, { env })).start();
  // All at once, so that they race to set up the empty store.
  const sidecars = await Promise.all(Array.from({ length: size }, join));
  const owned = starting.move();
  return { sume, denokv, relay, sidecars, join, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}

export function freeze(sidecar: Sidecar): void {
  Deno.kill(sidecar.pid, "SIGSTOP");
}

export function thaw(sidecar: Sidecar): void {
  Deno.kill(sidecar.pid, "SIGCONT");
}

export async function untilReady(sidecar: Sidecar): Promise<void> {
  await until(async () => (await sidecar.call("/readyz")).status === 200);
}

/** The stored submits of each state, as this sidecar counts them. States with none are left out. */
export async function recordCounts(sidecar: Sidecar): Promise<Record<string, number>> {
  const { text } = await sidecar.call("/metrics");
  const lines = text.matchAll(/^once_records\{state="(\w+)"\} (?!0$)(.*)$/gm);
  return Object.fromEntries([...lines].map(([, state, count]) => [state, Number(count)]));
}
