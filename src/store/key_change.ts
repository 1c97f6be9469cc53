import { Change, type Key } from "./change.ts";
import type { Store } from "./store.ts";

/** Holds the mark of the Sume key that the store was last started with. */
const KEY_MARK: Key = ["sume_key_mark"];

/** Warns, once, if the store was last started with another Sume key than the one with this mark. */
export async function warnIfKeyChanged(store: Store, mark: string): Promise<void> {
  const last = await store.get<string>(KEY_MARK);
  if (last?.value === mark) return;
  if (last) {
    store.context.log.write(
      "warn",
      "SUME_API_KEY is not the key that this store was last started with. That is fine for a new " +
        "key of the same workspace. For another workspace, stop and give it its own ONCE_KV, or " +
        "the first workspace's receipts will answer its requests",
    );
  }
  await store.commit(new Change().set(KEY_MARK, mark));
}
