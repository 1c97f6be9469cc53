import { fileURLToPath } from "node:url";
import { assert, type Json } from "../support/mod.ts";

const ROOT = fileURLToPath(new URL("../../", import.meta.url));

Deno.test("a start loads neither the MCP server nor the OpenAPI document", async () => {
  const args = ["info", "--json", "src/serve.ts"];
  const { stdout } = await new Deno.Command(Deno.execPath(), { args, cwd: ROOT }).output();
  const { roots, modules } = JSON.parse(new TextDecoder().decode(stdout));
  const loaded = new Set<string>(roots);
  for (const name of loaded) {
    const { dependencies = [] } = modules.find(({ specifier }: Json) => specifier === name) ?? {};
    for (const { code, isDynamic } of dependencies) {
      if (code && !isDynamic) loaded.add(code.specifier);
    }
  }
  const heavy = [...loaded].filter((name) =>
    /modelcontextprotocol|to-json-schema|\/api\/(mcp|openapi)\//.test(name)
  );
  assert.deepEqual(heavy.map((name) => name.split("/").at(-1)), ["mcp_routes.ts"]);
});
