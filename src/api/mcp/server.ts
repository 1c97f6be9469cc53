import {
  type CallToolResult,
  createMcpHandler,
  McpServer,
  ProtocolErrorCode,
  type StandardSchemaWithJSON,
} from "@modelcontextprotocol/server";
import assert from "node:assert";
import type * as v from "valibot";
import manifest from "../../../deno.json" with { type: "json" };
import type { CallerApp } from "../../app.ts";
import { permit } from "../../model/permissions.ts";
import { messageOf, Refusal } from "../../base/errors.ts";
import type { JsonObject } from "../../base/json.ts";
import { LIMITS } from "../../base/limits.ts";
import type { Log } from "../../base/log.ts";
import { checkId } from "../../model/keys.ts";
import { withBody } from "../body.ts";
import { Components } from "../openapi/components.ts";
import { checkOwnHeaders, maxSpendIn, tenantIn } from "../own_headers.ts";
import { errorResult } from "./error_result.ts";
import { type Message, readArguments, readMessage } from "./read_message.ts";
import type { Session, Tool } from "./tool.ts";
import { allTools, INSTRUCTIONS } from "./tools.ts";

export type McpServe = (request: Request, app: CallerApp) => Promise<Response>;

/** One HTTP request, which holds one message. */
interface Exchange extends Session {
  message: Message;
}

/** Room for JSON-RPC around a body of the greatest size. */
const MESSAGE_BYTES = LIMITS.bodyBytes + LIMITS.smallBodyBytes;

/** Serves both revisions of MCP. The package makes a new server for each request. */
export function createMcp(log: Log): McpServe {
  const tools = allTools().map((tool) => ({ tool, listing: listingOf(tool) }));

  const handler = createMcpHandler(({ authInfo }) => {
    const exchange = authInfo?.extra?.exchange as Exchange | undefined;
    assert(exchange, "Every request comes with its exchange");
    const server = new McpServer({ name: "sume-once", version: manifest.version }, {
      instructions: INSTRUCTIONS,
      capabilities: { tools: { listChanged: false } },
    });
    for (const { tool, listing } of tools) {
      server.registerTool(tool.name, listing, () => callTool(tool, exchange, log));
    }
    return server;
  }, { onerror: (error) => log.write("debug", "MCP request refused", { error: error.name }) });

  return (request, app) =>
    withBody(app, request, MESSAGE_BYTES, async (bytes) => {
      let message: Message;
      try {
        message = readMessage(bytes);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        return unreadable(error);
      }
      const exchange: Exchange = { ...sessionOf(request, app), message };
      const response = await handler.fetch(request, {
        parsedBody: message.value,
        // The package passes this on untouched. The guard has already checked the credential.
        authInfo: { token: "", clientId: "", scopes: [], extra: { exchange } },
      });
      // The older revision's stream opens before its tool has run. It is read to its end here, so
      // that the request counts against the memory limit for as long as it is held.
      return message.value.method === "tools/call" && response.body
        ? new Response(await response.bytes(), response)
        : response;
    });
}

function sessionOf({ headers, signal }: Request, app: CallerApp): Session {
  checkOwnHeaders(headers);
  const tenant = tenantIn(headers);
  if (tenant) checkId(tenant.field, tenant.value);
  return {
    app: tenant ? app.forTenant(tenant.value) : app,
    maxSpendMicros: maxSpendIn(headers) ?? Infinity,
    signal,
  };
}

/** Every call of every tool passes through here. */
async function callTool(
  tool: Tool,
  { message, ...session }: Exchange,
  log: Log,
): Promise<CallToolResult> {
  try {
    permit(session.app.caller, tool.needs);
    const { args, argsText } = readArguments(tool.input, message);
    const structuredContent = await tool.run({ ...session, args, argsText }) as JsonObject;
    return {
      content: [{ type: "text", text: JSON.stringify(structuredContent) }],
      structuredContent,
    };
  } catch (error) {
    if (!(error instanceof Refusal)) log.failure(`tool ${tool.name}`, error);
    return errorResult(error);
  }
}

function listingOf({ title, description, annotations, input, output }: Tool): {
  inputSchema: StandardSchemaWithJSON;
  outputSchema: StandardSchemaWithJSON;
} & Pick<Tool, "title" | "description" | "annotations"> {
  return {
    title,
    description,
    annotations,
    inputSchema: listed(input),
    outputSchema: listed(output),
  };
}

/** A schema that the package lists and does not check, since its errors would not say what to do. */
function listed(schema: v.GenericSchema): StandardSchemaWithJSON {
  const converted = { ...new Components().inline(schema) };
  return {
    "~standard": {
      version: 1,
      vendor: "valibot",
      validate: (value) => ({ value }),
      jsonSchema: { input: () => converted, output: () => converted },
    },
  };
}

function unreadable(refusal: Refusal): Response {
  const error = { code: ProtocolErrorCode.ParseError, message: messageOf(refusal) };
  return Response.json({ jsonrpc: "2.0", id: null, error }, { status: refusal.failure.status });
}
