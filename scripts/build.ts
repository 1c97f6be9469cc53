// Packs dist/sume-once-VERSION.tgz, which holds every import and so downloads nothing at its start.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import manifest from "../package.json" with { type: "json" };

const PACKAGE = "dist/package";

function run(program: string, ...args: string[]): void {
  execFileSync(program, args, { stdio: "inherit" });
}

// An older version's file would match `dist/sume-once-*.tgz` too.
rmSync("dist", { recursive: true, force: true });
mkdirSync(PACKAGE, { recursive: true });
// With code splitting, a module that is imported late is still loaded late.
run(
  Deno.execPath(),
  "bundle",
  "--quiet",
  "--code-splitting",
  // The client for a shared store also has a native local store, which it does without.
  "--external=*_napi_index.cjs",
  `--outdir=${PACKAGE}/bundle`,
  "main.ts",
);
for (const name of ["bin", "README.md", "CHANGELOG.md"]) {
  cpSync(name, `${PACKAGE}/${name}`, { recursive: true });
}
writeFileSync(
  `${PACKAGE}/package.json`,
  JSON.stringify({ ...manifest, files: undefined }, null, 2),
);
run("npm", "pack", `./${PACKAGE}`, "--pack-destination=dist", "--loglevel=error");
rmSync(PACKAGE, { recursive: true });
