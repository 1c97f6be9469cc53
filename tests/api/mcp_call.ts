import { type Answer, assert, type Json, type Sidecar } from "../support/mod.ts";

export const REVISIONS = ["2025-11-25", "2026-07-28"] as const;
export type Revision = typeof REVISIONS[number];

export interface McpOptions {
  revision?: Revision;
  token?: string;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

export interface ToolResult {
  isError: boolean;
  /** The first text block. */
  text: string;
  /** The structured result. */
  value: Json;
  /** All that came over the wire. */
  wire: string;
}

let lastId = 0;

/** One JSON-RPC request under a new id. `members` is the text of its parameters, less the braces. */
export async function rpc(
  sidecar: Sidecar,
  method: string,
  members: string[],
  { revision = "2026-07-28", token, signal, name, headers: more }: McpOptions & { name?: string } =
    {},
): Promise<Answer> {
  const headers: Record<string, string> = {
    "accept": "application/json, text/event-stream",
    "mcp-protocol-version": revision,
    ...more,
    ...token && { authorization: `Bearer ${token}` },
  };
  if (revision === "2026-07-28") {
    Object.assign(headers, { "mcp-method": method }, name && { "mcp-name": name });
    const meta = {
      "io.modelcontextprotocol/protocolVersion": revision,
      "io.modelcontextprotocol/clientInfo": { name: "test", version: "1" },
      "io.modelcontextprotocol/clientCapabilities": {},
    };
    members = [...members, `"_meta":${JSON.stringify(meta)}`];
  }
  const body = `{"jsonrpc":"2.0","id":${++lastId},"method":"${method}","params":{${members}}}`;
  const answer = await sidecar.call("/mcp", { headers, body, signal });
  const event = /^data: (.+)$/m.exec(answer.text)?.[1];
  return { ...answer, json: answer.json ?? (event && JSON.parse(event)) };
}

/** Calls a tool. Arguments that are text go as they are written. */
export async function callTool(
  sidecar: Sidecar,
  name: string,
  args: Json = {},
  options: McpOptions = {},
): Promise<ToolResult> {
  const argsText = typeof args === "string" ? args : JSON.stringify(args);
  const members = [`"name":"${name}"`, `"arguments":${argsText}`];
  const { json, text } = await rpc(sidecar, "tools/call", members, { ...options, name });
  assert(json?.result, text);
  const { isError = false, content, structuredContent } = json.result;
  return { isError, text: content[0].text, value: structuredContent, wire: text };
}
