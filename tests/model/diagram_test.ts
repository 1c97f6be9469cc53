import { diagram } from "../../scripts/diagram.ts";
import { assert } from "../support/mod.ts";

Deno.test("the architecture page holds what `deno task diagram` prints", async () => {
  const page = await Deno.readTextFile(new URL("../../docs/architecture.md", import.meta.url));
  assert.equal(/```mermaid\n(stateDiagram-v2\n.*?)\n```/s.exec(page)?.[1], diagram());
});
