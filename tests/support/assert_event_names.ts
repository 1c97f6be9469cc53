import { assert } from "./assert.ts";
import type { Json } from "./call.ts";

/** An event's `submit` names the first attempt of this key, and holds nothing else but its charges. */
export function assertEventNames({ charges, ...rest }: Json, key: string): void {
  assert.deepEqual(rest, { key, attempt: 1, tenant: null, batch: null });
  assert(Array.isArray(charges));
}
