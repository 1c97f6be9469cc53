import manifest from "../../deno.json" with { type: "json" };
import npmManifest from "../../package.json" with { type: "json" };
import { assert } from "../support/mod.ts";
import { ROOT } from "./run_cli.ts";

const read = (path: string) => Deno.readTextFileSync(ROOT + path);

Deno.test("the npm package has the project's version, and the image's Deno", () => {
  assert.equal(npmManifest.version, manifest.version);
  assert(
    read("Dockerfile").startsWith(`FROM denoland/deno:${npmManifest.optionalDependencies.deno}\n`),
  );
});

Deno.test("the installed command runs with every flag that the tasks have", () => {
  const words = read(npmManifest.bin["sume-once"]).split(/\s+(?:heap=)?/);
  const flags = [
    ...`${manifest.tasks.start} ${manifest.tasks.cli}`.split(" ").filter((word) =>
      word.startsWith("--")
    ),
    ...manifest.unstable.map((feature) => `--unstable-${feature}`),
  ];
  assert.deepEqual(flags.filter((flag) => !words.includes(flag)), []);
});
