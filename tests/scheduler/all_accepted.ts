import { assert } from "../support/mod.ts";
import type { VirtualRig } from "../support/virtual_rig.ts";

/** Waits for the submits to end, and checks that Sume charged once for each. */
export async function allAccepted(rig: VirtualRig, keys: string[]) {
  for (const key of keys) await rig.ended(key);
  const wanted = new Set(keys);
  assert.deepEqual(
    rig.sume.charges().map(({ key }) => key).filter((key) => wanted.has(key!)).sort(),
    keys.toSorted(),
  );
}
