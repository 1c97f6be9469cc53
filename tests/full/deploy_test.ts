// No container engine is needed: the Dockerfile's commands run on this machine, with /app and /data
// moved into a temporary folder.
import { cp } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { parse } from "yaml";
import manifest from "../../deno.json" with { type: "json" };
import { readConfig } from "../../src/config.ts";
import {
  API_KEY,
  assert,
  assertOneCharge,
  BODY,
  call,
  type Json,
  PAID_PATH,
  startSimulator,
  until,
} from "../support/mod.ts";
import { freePort } from "./replicas_denokv.ts";
import { mustRun, runProgram } from "./run_program.ts";

const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const read = (path: string) => Deno.readTextFileSync(ROOT + path);

const INSTRUCTIONS = [...read("Dockerfile").replaceAll("\\\n", "").matchAll(/^([A-Z]+) (.*)$/gm)]
  .map(([, name, text]) => ({ name, text }));
const instruction = (name: string) => INSTRUCTIONS.findLast((one) => one.name === name)!.text;
const commandOf = (name: string): string[] => JSON.parse(/\[.*\]$/.exec(instruction(name))![0]);
const IMAGE_USER = instruction("USER").split(":")[0];

const KUBERNETES = "docs/examples/kubernetes.yaml";
const { spec: statefulSet } = parse(read(KUBERNETES));
const pod = statefulSet.template.spec;
const [container] = pod.initContainers;
const SEND_TIMEOUT_S = readConfig({ SUME_API_KEY: API_KEY }).sendTimeoutMs / 1000;

/** Follows the Dockerfile in `directory`, and returns how to run a command as its user. */
async function build(directory: string) {
  // Only root can become the image's user. Anyone else is not root already.
  const [uid, gid] = Deno.uid() === 0
    ? instruction("USER").split(":").map(Number)
    : [Deno.uid()!, Deno.gid()!];
  assert(Number(IMAGE_USER) > 0 && uid > 0);
  const moved = (text: string) => text.replace(/\/(app|data)\b/g, `${directory}/$1`);
  const cwd = moved(instruction("WORKDIR"));
  const env: Record<string, string> = { DENO_DIR: `${directory}/deno-dir`, NO_COLOR: "1" };
  await Deno.chmod(directory, 0o755);
  await Deno.mkdir(cwd);
  // The installed binary may be in a folder that the image's user cannot enter.
  await Deno.copyFile(Deno.execPath(), `${directory}/deno`);
  env.PATH = `${directory}:/usr/bin:/bin`;

  for (const { name, text } of INSTRUCTIONS) {
    if (name === "COPY") {
      const sources = text.split(" ");
      const target = sources.pop()!;
      for (const source of sources) {
        assert(read(".dockerignore").includes(`!${source}\n`), `${source} is ignored`);
        await cp(ROOT + source, `${cwd}/${target === "./" ? source : target}`, { recursive: true });
      }
    }
    if (name === "RUN") {
      const script = text.replace(/-o \d+ -g \d+/, `-o ${uid} -g ${gid}`);
      await mustRun(["sh", "-c", moved(script)], { cwd, env });
    }
    if (name === "ENV") Object.assign(env, Object.fromEntries([moved(text).split("=")]));
  }
  return (command: string[], more: Record<string, string>): [string[], Deno.CommandOptions] => [
    [`${directory}/${command[0]}`, ...command.slice(1).map(moved)],
    { cwd, uid, gid, clearEnv: true, env: { ...env, ...more } },
  ];
}

Deno.test("the image", async (t) => {
  await using stack = new AsyncDisposableStack();
  const directory = stack.adopt(
    await Deno.makeTempDir({ prefix: "sume-once-image-" }),
    (path) => Deno.remove(path, { recursive: true }),
  );
  const inImage = await build(directory);
  const sume = stack.use(await startSimulator());
  const env = { SUME_API_KEY: API_KEY, ONCE_UPSTREAM_URL: sume.url, ONCE_PORT: `${freePort()}` };
  const url = `http://127.0.0.1:${env.ONCE_PORT}`;
  const exec = (command: string[], more = {}) =>
    runProgram(...inImage(command, { ...env, ...more }));
  const probeCodes = () =>
    Promise.all([
      commandOf("HEALTHCHECK"),
      ...["startup", "readiness", "liveness"].map((name) => container[`${name}Probe`].exec.command),
    ].map(async (command) => (await exec(command)).code));
  const start = async () => {
    const [[program, ...args], options] = inImage(commandOf("CMD"), env);
    const child = stack.use(
      new Deno.Command(program, { ...options, args, stdout: "null" }).spawn(),
    );
    await until(() => call(`${url}/healthz`).catch(() => false));
    return child;
  };
  const submit = async () =>
    (await call(`${url}/submits`, { body: { key: "k", path: PAID_PATH, body: BODY } })).json;

  await t.step("is pinned to the Deno that runs these tests", () => {
    assert.equal(instruction("FROM"), `denoland/deno:${Deno.version.deno}`);
  });

  await t.step("fails its health check and its probes until it has started", async () => {
    assert.deepEqual(await probeCodes(), [1, 1, 1, 1]);
  });

  const first = await start();
  await t.step("passes them once it has, and serves its API and pages", async () => {
    assert.deepEqual(await probeCodes(), [0, 0, 0, 0]);
    assertOneCharge(sume, "k", await submit());
    for (const path of ["/", "/metrics", "/openapi.json"]) {
      assert.equal((await call(url + path)).status, 200, path);
    }
  });

  await t.step("runs the operator's commands", async () => {
    const { code, output } = await exec(["deno", "task", "cli", "show", "k"]);
    assert.equal(code, 0, output);
    assert(output.includes(sume.charges("k")[0].jobId));
  });

  await t.step("stops on SIGTERM, and finds its records on the volume afterwards", async () => {
    first.kill("SIGTERM");
    assert.equal((await first.status).code, 0);
    assert.notEqual(Deno.statSync(`${directory}${instruction("VOLUME")}/once.db`).uid, 0);
    await start();
    assertOneCharge(sume, "k", await submit());
    assert.equal(sume.sends({ paid: true }).length, 1);
  });

  await t.step("may not write outside the volume, even where its user could", async () => {
    await Deno.mkdir(`${directory}/open`);
    await Deno.chmod(`${directory}/open`, 0o777);
    const { code, output } = await exec(commandOf("CMD"), { ONCE_KV: `${directory}/open/once.db` });
    assert.equal(code, 1);
    assert.match(output, /Requires write access/);
  });
});

Deno.test("the Compose file is valid, shares the app's loopback and keeps the store", async () => {
  const { services, volumes } = JSON.parse(
    await mustRun(
      ["docker-compose", "-f", "docs/examples/compose.yaml", "config", "--format=json"],
      {
        cwd: ROOT,
        env: { SUME_API_KEY: API_KEY },
      },
    ),
  );
  const sidecar = services["sume-once"];
  assert.equal(`${sidecar.build.context}/`, ROOT);
  assert.equal(sidecar.network_mode, "service:app");
  const store = sidecar.volumes.find(({ target }: Json) => target === instruction("VOLUME"));
  assert(store.source in volumes);
  const [, minutes = 0, seconds] = /^(?:(\d+)m)?(\d+)s$/.exec(sidecar.stop_grace_period)!;
  assert(Number(minutes) * 60 + Number(seconds) > SEND_TIMEOUT_S);
});

Deno.test("the Kubernetes manifest is valid, and gives a native sidecar a lasting store", async () => {
  await mustRun(["kubernetes-validate", "--strict", ROOT + KUBERNETES]);
  assert.equal(container.restartPolicy, "Always");
  assert.equal(container.image, `sume-once:${manifest.version}`);
  const mount = container.volumeMounts.find((one: Json) => one.mountPath === instruction("VOLUME"));
  assert.equal(mount.name, statefulSet.volumeClaimTemplates[0].metadata.name);
  assert.equal(pod.securityContext.fsGroup, Number(IMAGE_USER));
  assert(pod.terminationGracePeriodSeconds > 30 + SEND_TIMEOUT_S);
});
