// MCP on the wire. The older revision answers with a stream that a real timer keeps alive, so the
// simulation speaks only the newer one.
import type { Told } from "./history.ts";

const REVISION = "2026-07-28";

/** For each status that a tool shows, the state of the submit, where that has another name. */
const STATES: Record<string, string> = {
  waiting: "in_doubt",
  running: "accepted",
  completed: "accepted",
  failed: "accepted",
  canceled: "accepted",
};

export function message(method: string, params: { name?: string; arguments?: object } = {}) {
  const _meta = {
    "io.modelcontextprotocol/protocolVersion": REVISION,
    "io.modelcontextprotocol/clientInfo": { name: "simulation", version: "1" },
    "io.modelcontextprotocol/clientCapabilities": {},
  };
  return {
    headers: {
      "accept": "application/json, text/event-stream",
      "content-type": "application/json",
      "mcp-protocol-version": REVISION,
      "mcp-method": method,
      ...params.name && { "mcp-name": params.name },
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method, params: { ...params, _meta } }),
  };
}

export function toolCall(name: string, args: object) {
  return message("tools/call", { name, arguments: args });
}

/** What a tool's result says. An error's text begins with its code. */
export function readResult(result: ReturnType<typeof JSON.parse>): Told {
  if (result.isError) return { status: 400, code: result.content[0].text.split(":")[0] };
  const { key, status, job_id } = result.structuredContent.jobs?.[0] ?? result.structuredContent;
  return { status: 200, key, state: STATES[status] ?? status, jobId: job_id ?? undefined };
}
