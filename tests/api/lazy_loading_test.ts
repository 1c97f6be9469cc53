import { fileURLToPath } from "node:url";
import { assert, type Json } from "../support/mod.ts";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));

/** The modules that loading this one loads too. */
async function loadedWith(file: string): Promise<string[]> {
  const args = ["info", "--json", file];
  const { stdout } = await new Deno.Command(Deno.execPath(), { args, cwd: ROOT }).output();
  const { roots, modules } = JSON.parse(new TextDecoder().decode(stdout));
  const loaded = new Set<string>(roots);
  for (const name of loaded) {
    const { dependencies = [] } = modules.find(({ specifier }: Json) => specifier === name) ?? {};
    for (const { code, isDynamic } of dependencies) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  return [...loaded];
}

Deno.test("a start loads neither the MCP server nor the OpenAPI document", async () => {
  const heavy = (await loadedWith("src/serve.ts")).filter((name) =>
    /modelcontextprotocol|to-json-schema|\/api\/(mcp|openapi)\//.test(name)
  );
  assert.deepEqual(heavy.map((name) => name.split("/").at(-1)), ["mcp_routes.ts"]);
});

Deno.test("a start loads nothing that copies or rewrites the store's file", async () => {
  const loaded = await loadedWith("src/cli/start.ts");
  assert(loaded.some((name) => name.endsWith("/store_files.ts")));
  assert.deepEqual(loaded.filter((name) => /backup|compact|copy_file/.test(name)), []);
});

Deno.test("a command that calls a sidecar loads neither the app nor the store", async () => {
  for (const command of ["program", "health", "submit", "retry", "bulk", "spend", "reconcile"]) {
    const loaded = await loadedWith(`src/cli/${command}.ts`);
    assert.deepEqual(
      loaded.filter((name) => /\/src\/(app\b|store\/store)/.test(name)),
      [],
      command,
    );
  }
});
