export { type SimulatorServer, startSimulator } from "../../src/simulator/server.ts";
export { signWebhook } from "../../src/simulator/webhooks.ts";
export { assert } from "./assert.ts";
export { type Answer, call, type Json } from "./call.ts";
export { type Received, Receiver } from "./receiver.ts";
export { type Rig, startRig, WEBHOOK_SECRET } from "./rig.ts";
export { API_KEY, BODY, type Door, DOORS, PAID_PATH, type PaidAnswer, Sidecar } from "./sidecar.ts";
export { until } from "./until.ts";
