import {
  type SimulatorOptions,
  type SimulatorServer,
  startSimulator,
} from "../../src/simulator/server.ts";
import { Sidecar, type SidecarOptions } from "./sidecar.ts";

/** Give it to the sidecar as `SUME_WEBHOOK_SECRET`, and the simulator's webhooks go there. */
export const WEBHOOK_SECRET = "test-webhook-secret";

export interface RigOptions extends SidecarOptions {
  sume?: SimulatorOptions;
}

export interface Rig extends AsyncDisposable {
  sume: SimulatorServer;
  sidecar: Sidecar;
}

/**
 * A simulated Sume in this process, and the real sidecar in front of it.
 *
 * ```ts
 * await using rig = await startRig({ env: { ONCE_WAIT: "5s" }, sume: { jobMs: null } });
 * rig.sume.addFaults({ kind: "reset", when: "after" });
 * const { jobId } = await rig.sidecar.ask("proxy", "order-1");
 * assert.deepEqual(rig.sume.charges("order-1").map((charge) => charge.jobId), [jobId]);
 * ```
 */
export async function startRig(options: RigOptions = {}): Promise<Rig> {
  const hasWebhooks = options.env?.SUME_WEBHOOK_SECRET !== undefined;
  await using stack = new AsyncDisposableStack();
  const sume = stack.use(
    await startSimulator({ webhookSecrets: [WEBHOOK_SECRET], pollSeconds: 0.05, ...options.sume }),
  );
  const sidecar = stack.use(new Sidecar(sume.url, { keepPorts: hasWebhooks, ...options }));
  await sidecar.start();
  if (hasWebhooks) sume.configure({ webhookUrl: sidecar.webhookUrl });
  const owned = stack.move();
  return { sume, sidecar, [Symbol.asyncDispose]: () => owned.disposeAsync() };
}
