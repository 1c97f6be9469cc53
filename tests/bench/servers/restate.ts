import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import type { Options } from "../options.ts";
import { type Call, PAID_PATH, paidCall, post, withKey } from "../rig/calls.ts";
import { assertIsolated } from "../rig/isolation.ts";
import { findProgram, runProgram } from "../rig/programs.ts";
import { freeAddress, type Rig } from "../rig/rig.ts";
import type { Service } from "../rig/service.ts";

const SERVER_VERSION = "1.8.1";
const SDK_VERSION = "1.17.2";
const OLDEST_NODE = 22;

/** The binary's own package; the wrapper around it would add a Node process and analytics. */
const SERVER = `@restatedev/restate-server-${process.platform}-${process.arch}`;
const FOLDER = join(
  Deno.env.get("XDG_CACHE_HOME") ?? join(homedir(), ".cache"),
  `sume-once-bench/restate-${SERVER_VERSION}-${SDK_VERSION}`,
);
const MODULES = join(FOLDER, "node_modules");

/** Installs Restate outside the project, once, and checks that it can run. */
export async function installRestate(options: Options): Promise<void> {
  const node = findProgram("node", options.node);
  const version = (await runProgram(node, { args: ["--version"] })).trim();
  if (parseInt(version.slice(1)) < OLDEST_NODE) {
    throw new Error(
      `Restate's SDK needs Node ${OLDEST_NODE} or later, and ${node} is ${version}. ` +
        "Name another with --node, or leave restate out of --contenders.",
    );
  }
  console.log(`Restate ${SERVER_VERSION}, its SDK ${SDK_VERSION}, Node ${version}`);
  if (existsSync(join(FOLDER, "package-lock.json"))) return;
  console.error(`Installing Restate in ${FOLDER}`);
  await Deno.mkdir(FOLDER, { recursive: true });
  await runProgram(findProgram("npm"), {
    args: [
      ...["install", "--prefix", FOLDER, "--ignore-scripts", "--no-audit", "--no-fund"],
      ...[`${SERVER}@${SERVER_VERSION}`, `@restatedev/restate-sdk@${SDK_VERSION}`],
    ],
  });
}

export async function startRestate(
  rig: Rig,
  upstreamUrl: string,
): Promise<{ services: Service[]; call: Call }> {
  assertIsolated();
  const [ingress, admin, fabric, endpoint] = Array.from({ length: 4 }, freeAddress);
  const handler = rig.start("restate-handler", [
    findProgram("node", rig.options.node),
    join(import.meta.dirname!, "restate_handler.cjs"),
    upstreamUrl + PAID_PATH,
    endpoint.split(":")[1],
  ], { NODE_PATH: MODULES, NODE_ENV: "production" });
  const server = rig.start("restate", [join(MODULES, SERVER, "bin/restate-server"), "--no-logo"], {
    RESTATE_DISABLE_TELEMETRY: "true",
    RESTATE_DEFAULT_NUM_PARTITIONS: "1",
    RESTATE_LISTEN_MODE: "tcp",
    RESTATE_BIND_ADDRESS: fabric,
    RESTATE_ADVERTISED_ADDRESS: `http://${fabric}`,
    RESTATE_ADMIN__BIND_ADDRESS: admin,
    RESTATE_INGRESS__BIND_ADDRESS: ingress,
  });
  await server.answers(`http://${admin}/health`);
  const register = post(`http://${admin}/deployments`, `{"uri":"http://${endpoint}"}`);
  await handler.answers(register.url, register);
  const call = paidCall(`http://${ingress}`, "/sume/submit");
  await server.answers(call.url, withKey(call, "first"));
  return { services: [server, handler], call };
}
