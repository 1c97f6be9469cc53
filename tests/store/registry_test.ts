import { Registry } from "../../src/store/registry.ts";
import { assert } from "../support/assert.ts";
import { until } from "../support/until.ts";
import { openStore, range, tempKv } from "./test_store.ts";

Deno.test("a registry's writes bind at once where they are made, and reach other sidecars", async () => {
  await using file = await tempKv();
  await using a = await openStore(file.kv, { shared: true });
  await using b = await openStore(file.kv, { shared: true });
  const [here, there] = await Promise.all([a, b].map((store) => Registry.open(store, "budget")));
  const other = await Registry.open(b, "token");
  const heard: unknown[] = [];
  there.onChange((id, value) => heard.push([id, value]));

  await here.set("café", { usd: 1 });
  assert.deepEqual(here.entries(), [["café", { usd: 1 }]]);
  await until(() => there.size === 1);
  await here.delete("café");
  assert.equal(here.get("café"), undefined);
  await until(() => there.size === 0);
  assert.deepEqual(heard, [["café", { usd: 1 }], ["café", undefined]]);
  assert.equal(other.size, 0);
});

Deno.test("a registry of several pages is whole when it is opened again", async () => {
  await using file = await tempKv();
  await using store = await openStore(file.kv);
  const first = await Registry.open<number>(store, "budget");
  await Promise.all(range(510).map((n) => first.set(`tenant-${n}`, n)));
  const second = await Registry.open<number>(store, "budget");
  assert.deepEqual(new Map(second.entries()), new Map(first.entries()));
  assert.equal(second.size, 510);
});
