import { assert, assertOneCharge, bothDoors, type Rig, startRig, until } from "../support/mod.ts";
import { run } from "./machine_programs.ts";

const HAND_OVER = { headers: { prefer: "respond-async" } };
const UNSHARE = ["--map-root-user", "--mount"];

/** A sidecar with its store on an 8 MiB tmpfs, in a mount namespace that ends with the test. */
async function startOnSmallDisk() {
  await run("unshare", ...UNSHARE, "true");
  await using stack = new AsyncDisposableStack();
  const disk = await Deno.makeTempDir();
  stack.defer(() => Deno.remove(disk));
  const holder = stack.use(
    new Deno.Command("unshare", {
      args: [...UNSHARE, "sh", "-c", "echo ready; exec cat"],
      stdin: "piped",
      stdout: "piped",
    }).spawn(),
  );
  await holder.stdout.getReader().read();
  const wrapper = [
    "nsenter",
    `--target=${holder.pid}`,
    "--user",
    "--mount",
    "--preserve-credentials",
  ];
  const inside = (script: string) => run(wrapper[0], ...wrapper.slice(1), "sh", "-c", script, disk);
  await inside('mount -t tmpfs -o size=8m tmpfs "$0"');
  const rig = stack.use(await startRig({ wrapper, env: { ONCE_KV: `${disk}/once.db` } }));
  const owned = stack.move();
  return {
    ...rig,
    inside,
    fill: () => inside('! cat /dev/zero > "$0/filler"'),
    free: () => inside('rm "$0/filler"'),
    [Symbol.asyncDispose]: () => owned.disposeAsync(),
  };
}

async function assertRefusesNewWork({ sume, sidecar }: Rig, key: string): Promise<void> {
  await bothDoors(async (door) => {
    for (const options of [{}, HAND_OVER]) {
      const refused = await sidecar.ask(door, key, options);
      assert.deepEqual([refused.status, refused.code], [503, "store_unavailable"]);
    }
  });
  assert.deepEqual(sume.sends({ key }), []);
  assert.equal((await sidecar.call("/readyz")).status, 503);
  assert.equal((await sidecar.call("/healthz")).status, 200);
}

Deno.test("on a full disk nothing new is sent, and work resumes with no restart", async () => {
  await using rig = await startOnSmallDisk();
  const { sume, sidecar } = rig;
  await sidecar.ask("proxy", "before");
  sume.addFaults({ kind: "hold", when: "after", key: "during" });
  const during = sidecar.ask("proxy", "during");
  await until(() => sume.held === 1);
  await rig.fill();

  await assertRefusesNewWork(rig, "after");
  assertOneCharge(sume, "before", await sidecar.ask("proxy", "before"));
  sume.release();
  assertOneCharge(sume, "during", await during);
  sume.forgetKeys();
  assertOneCharge(sume, "during", await sidecar.ask("proxy", "during"));
  await until(() => /disk is full/.test(sidecar.output));

  await rig.free();
  await until(async () => (await sidecar.call("/readyz")).status === 200);
  assertOneCharge(sume, "after", await sidecar.ask("proxy", "after"));
  await sidecar.untilState("during", "accepted");
  await sidecar.restart();
  for (const key of ["before", "during", "after"]) {
    assertOneCharge(sume, key, await sidecar.ask("proxy", key));
    assert.equal(sume.sends({ key }).length, 1);
  }
});

Deno.test("a disk that fills under load loses nothing that was taken", async () => {
  await using rig = await startOnSmallDisk();
  const { sume, sidecar } = rig;
  const [taken, refused]: string[][] = [[], []];
  let next = 0;
  await Promise.all(Array.from({ length: 16 }, async (_, caller) => {
    while (refused.length < 50) {
      const key = `order-${next++}`;
      const body = { prompt: "x".repeat(caller === 0 ? 300_000 : 5000) };
      const answer = await sidecar.ask("submit API", key, { body, ...caller % 2 ? HAND_OVER : {} });
      assert([200, 202, 503, 504].includes(answer.status), answer.text);
      (answer.code === "store_unavailable" ? refused : taken).push(key);
    }
  }));
  assert(taken.length > 0);

  await rig.inside('mount -o remount,size=256m "$0"');
  for (const key of taken) assertOneCharge(sume, key, await sidecar.untilState(key, "accepted"));
  assert.equal(sume.charges().length, taken.length);
});

Deno.test("a start on a full or read-only disk fails with a clear message, and harms nothing", async () => {
  await using rig = await startOnSmallDisk();
  const { sume, sidecar } = rig;
  await sidecar.ask("proxy", "before");
  await sidecar.kill();
  const assertRefusesToStart = async (cause: RegExp) => {
    const { code, output } = await sidecar.startAndExit();
    assert.equal(code, 1, output);
    assert.match(output, /ONCE_KV cannot be/);
    assert.match(output, cause);
    assert.doesNotMatch(output, /panic|\n\s+at /);
  };

  await rig.fill();
  await assertRefusesToStart(/full|I\/O/);
  await rig.free();
  await rig.inside('mount -o remount,ro "$0"');
  await assertRefusesToStart(/read-?only/i);
  await rig.inside('mount -o remount,rw "$0"');
  // Only the database is read-only here, so it opens, and the first write is what fails.
  await rig.inside('mount --bind -o ro "$0/once.db" "$0/once.db"');
  await assertRefusesToStart(/read-?only/i);
  await rig.inside('umount "$0/once.db"');

  sume.forgetKeys();
  await sidecar.start();
  assertOneCharge(sume, "before", await sidecar.ask("proxy", "before"));
});
