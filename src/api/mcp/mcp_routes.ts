import * as v from "valibot";
import { OWN_HEADERS } from "../own_headers.ts";
import { type Route, route } from "../route.ts";
import type { McpServe } from "./server.ts";

export function mcpRoutes(): Route[] {
  // The MCP package is large, so a sidecar that no agent calls never loads it.
  let serve: Promise<McpServe> | undefined;

  return [
    route({
      method: "POST",
      path: "/mcp",
      id: "callMcp",
      summary: "The MCP server, over Streamable HTTP",
      description: "It is stateless. Each tool needs a permission of its own.",
      needs: "read",
      headers: OWN_HEADERS,
      body: v.looseObject({ jsonrpc: v.literal("2.0") }),
      example: { jsonrpc: "2.0", id: 1, method: "tools/list" },
      raw: ["body"],
      statuses: { 200: "A JSON-RPC answer.", 202: "A notification was taken." },
      mediaTypes: ["application/json", "text/event-stream"],
      relaysErrors: true,
      async handle({ request, app }) {
        serve ??= import("./server.ts").then(({ createMcp }) => createMcp(app.log));
        return await (await serve)(request, app);
      },
    }),
  ];
}
