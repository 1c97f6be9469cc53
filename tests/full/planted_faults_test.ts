// Shows that the simulation's checker can fail, under each of its rules.
import assert from "node:assert/strict";
import { modelDisk } from "../chaos/disk.ts";
import { nameOf } from "../chaos/journal.ts";
import { PLANTED_FAULTS } from "../chaos/planted_faults.ts";
import { planted } from "../chaos/seams.ts";
import { simulate } from "../chaos/simulate.ts";
import { World } from "../chaos/world.ts";

/** The search for one fault looks at the scenarios of this many seeds, and runs this many of them. */
const [LAST_SEED, MOST_RUNS] = [20_000, 1500];

Deno.test("wrappers that change nothing break no rule", async () => {
  const create = planted(() => ({ hears() {}, takes() {} }));
  for (let seed = 1; seed <= 30; seed++) {
    assert.equal((await simulate(seed, modelDisk(), create)).violation, null, `seed ${seed}`);
  }
});

for (const { name, breaks, says = /./, needs = () => true, plant } of PLANTED_FAULTS) {
  Deno.test(`the checker catches ${name}, under ${nameOf(breaks)}`, async () => {
    const otherwise = [];
    for (let seed = 1, runs = 0; seed <= LAST_SEED && runs < MOST_RUNS; seed++) {
      if (!needs(new World(seed).scenario)) continue;
      runs++;
      const { violation } = await simulate(seed, modelDisk(), planted(plant));
      if (!violation) continue;
      const line = `seed ${seed} breaks ${nameOf(violation.rule)}: ${violation.message}`;
      const isMeant = violation.rule === breaks && says.test(violation.message);
      // Only a seed that passes without the fault shows that it was the fault that the checker saw.
      if (isMeant && !(await simulate(seed)).violation) return console.log(`${line} (run ${runs})`);
      otherwise.push(line);
    }
    assert.fail([`No seed breaks ${nameOf(breaks)}.`, ...otherwise.slice(0, 5)].join("\n"));
  });
}
