// Holds the direction of imports in src/, those of types and those that are loaded late included.
import { fileURLToPath } from "node:url";
import { assert, type Json } from "./support/mod.ts";

const ROOT = new URL("../", import.meta.url);
const SRC = new URL("src/", ROOT).href;

/** From low to high. Each may import those before it. */
const CORE = [
  "base",
  "store",
  "sume",
  "model",
  "config.ts",
  "rules",
  "spend",
  "events",
  "records",
  "observe",
  "send",
  "intake",
  "bulk",
  "app",
  "app.ts",
];
/** All that a front end sees of the core. */
const DOOR = ["app.ts", "model", "base", "config.ts"];

const MAY_IMPORT: Record<string, string[]> = {
  ...Object.fromEntries(CORE.map((part, at) => [part, CORE.slice(0, at)])),
  "model": ["base", "sume"],
  "config.ts": ["base", "model"],
  "api": DOOR,
  "dashboard": [...DOOR, "api"],
  "server": [...DOOR, "api"],
  "cli": [...DOOR, "api", "serve.ts", "simulator"],
  // These two put the parts together.
  "sidecar.ts": [...CORE, "api", "dashboard"],
  "serve.ts": [...DOOR, "store", "api", "server", "sidecar.ts"],
  "simulator": [],
};

/** The files outside model/ that it may use. None of them does I/O. */
const PURE =
  /^(base\/(wait|clock|crypto|errors|error_view|ids|json|json_problem|limits|money|text)|sume\/(answer|error_codes|paths|traffic|verdict|waits))\.ts$/;
const PURE_PACKAGES = /^(node:(assert|buffer|crypto|util)$|npm:@humanwhocodes\/momoa@)/;

interface Import {
  from: string;
  to: string;
  isType: boolean;
}

/** Every import that a file of src/ makes. Those files are named by their paths within it. */
async function readImports(): Promise<Import[]> {
  const options = { args: ["info", "--json", "main.ts"], cwd: fileURLToPath(ROOT) };
  const { stdout } = await new Deno.Command(Deno.execPath(), options).output();
  return JSON.parse(new TextDecoder().decode(stdout)).modules
    .filter(({ specifier }: Json) => specifier.startsWith(SRC))
    .flatMap(({ specifier, dependencies = [] }: Json) =>
      dependencies.map(({ code, type }: Json) => ({
        from: specifier.replace(SRC, ""),
        to: (code ?? type).specifier.replace(SRC, ""),
        isType: !code,
      }))
    );
}

const partOf = (file: string) => file.split("/")[0];
const isOwn = (file: string) => !URL.canParse(file);
const named = (imports: Import[]) => imports.map(({ from, to }) => `${from} imports ${to}`);

Deno.test("the imports of src/", async (t) => {
  const imports = await readImports();

  await t.step("are all seen, and every part has its place", () => {
    const parts = new Set(imports.map(({ from }) => partOf(from)));
    assert.deepEqual([...parts].sort(), Object.keys(MAY_IMPORT).sort());
  });

  await t.step("go in one direction, and reach the core only through app.ts", () => {
    const wrong = imports.filter(({ from, to }) =>
      isOwn(to) && ![partOf(from), ...MAY_IMPORT[partOf(from)]].includes(partOf(to))
    );
    assert.deepEqual(named(wrong), []);
  });

  await t.step("keep model/ pure", () => {
    const isPure = (file: string) => partOf(file) === "model" || PURE.test(file);
    const wrong = imports.filter(({ from, to, isType }) =>
      isPure(from) && !isType && !isPure(to) && !PURE_PACKAGES.test(to)
    );
    assert.deepEqual(named(wrong), []);
  });
});
