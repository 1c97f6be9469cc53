// Shows that the simulation's checker can fail: each fault is planted in a copy of the source.
import assert from "node:assert/strict";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { nameOf } from "../chaos/journal.ts";
import { PLANTED_FAULTS } from "../chaos/planted_faults.ts";

const ROOT = join(import.meta.dirname!, "../..");
/** A run stops at the first seed that catches its fault. */
const SEEDS = 2000;

/** Runs the simulation on a copy of the project, after `change` has had its `src/`. */
async function simulateCopy(change: (src: string) => Promise<void>, args: string[]) {
  const copy = await Deno.makeTempDir({ prefix: "sume-once-planted-" });
  try {
    for (const path of ["src", "tests/chaos", "tests/support", "deno.json", "deno.lock"]) {
      await cp(join(ROOT, path), join(copy, path), { recursive: true });
    }
    await change(join(copy, "src"));
    const { code, stdout, stderr } = await new Deno.Command(Deno.execPath(), {
      args: ["run", "--allow-env", "--allow-read", "tests/chaos/main.ts", ...args],
      cwd: copy,
    }).output();
    return { code, output: new TextDecoder().decode(stdout) + new TextDecoder().decode(stderr) };
  } finally {
    await Deno.remove(copy, { recursive: true });
  }
}

for (const { name, breaks, file, find, put } of PLANTED_FAULTS) {
  Deno.test(`the checker catches ${name}, under ${nameOf(breaks)}`, async () => {
    const verdict = `breaks ${nameOf(breaks)}:`;
    const { code, output } = await simulateCopy(async (src) => {
      const parts = (await Deno.readTextFile(join(src, file))).split(find);
      assert.equal(parts.length, 2, `src/${file} must hold this text exactly once: ${find}`);
      await Deno.writeTextFile(join(src, file), parts.join(put));
    }, ["--seeds", String(SEEDS), "--until", verdict]);
    const caught = output.split("\n").find((line) => line.includes(verdict));
    assert.ok(caught && code === 1, `No seed ${verdict}\n${output.slice(-4000)}`);
    console.log(caught);

    // The same seed passes without the fault, so it was the fault that the checker saw.
    const control = await simulateCopy(async () => {}, [
      "--from",
      caught.split(" ")[1],
      "--seeds",
      "1",
    ]);
    assert.equal(control.code, 0, control.output);
  });
}
