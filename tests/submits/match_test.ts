import { match } from "../../src/model/match.ts";
import { assert, type Json } from "../support/mod.ts";

const value = { model: "clip", prompt: "a", size: { w: 1 }, tags: ["x"] };
const request = { path: "/v1/video-router/generate", model: "clip", value };

Deno.test("whose a job is, by its key and by its content", () => {
  const rows: [input: Json, model: string, byKey: string, byContent: string][] = [
    [value, "clip", "ours", "ours"],
    [{ ...value, added: 1 }, "clip", "ours", "unsure"],
    [{ size: { w: 1, h: 2 } }, "clip", "ours", "unsure"],
    [{}, "clip", "ours", "unsure"],
    [null, "clip", "ours", "unsure"],
    [{ text: "Shares nothing" }, "clip", "ours", "anothers"],
    [value, "its-successor", "ours", "unsure"],
    [{ ...value, prompt: " a\n", tags: ["rehosted"] }, "clip", "ours", "unsure"],
    [{ prompt: "b" }, "clip", "unsure", "anothers"],
    [{ size: { w: 2 } }, "clip", "unsure", "anothers"],
    [{ tags: ["x", "y"] }, "clip", "unsure", "anothers"],
    [{ size: 1 }, "clip", "unsure", "anothers"],
    [{ size: { w: 1 } }, "another", "unsure", "anothers"],
  ];
  for (const [input, model, byKey, byContent] of rows) {
    const said = (["key", "content", "conflict"] as const).map((tie) =>
      match(request, { model, input }, tie)
    );
    assert.deepEqual(said, [byKey, byContent, "anothers"], JSON.stringify([input, model]));
  }
});
