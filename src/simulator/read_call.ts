import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import { isObject } from "./exact_json.ts";
import { findFreeRoute, type FreeRoute } from "./free_routes.ts";
import type { Send } from "./ledger.ts";
import { jobKindAt, UPLOAD_PATH } from "./paths.ts";
import type { Workspace } from "./workspace.ts";

/** A request, read whole. */
export interface Call {
  send: Send;
  url: URL;
  headers: Headers;
  /** Empty where there is none, or where both forms were given. */
  apiKey: string;
  route: FreeRoute | undefined;
  /** Null where the body is not JSON. */
  jsonText: string | null;
  /** The members of a body that is a JSON object. */
  fields: Record<string, unknown>;
}

/** Above the sidecar's own limit, so that tests of that limit meet it first. */
export const MAX_BODY_BYTES = 64 * 1024 * 1024;
const MAX_LEDGER_TEXT_BYTES = 4096;
const NO_HEADERS = Object.freeze({});

/** Reads a request and enters it in the ledger. */
export async function readCall(workspace: Workspace, request: Request): Promise<Call> {
  const at = workspace.environment.now();
  const { method, headers } = request;
  const url = new URL(request.url);
  const keepBytes = url.pathname === UPLOAD_PATH ? MAX_LEDGER_TEXT_BYTES : MAX_BODY_BYTES;
  const { bodyBytes, bodySha256, text } = await readBody(request, keepBytes);
  const json = parseJson(text);
  const fields = isObject(json) ? json : {};
  const keyInBody = jobKindAt(url.pathname) !== "job" && typeof fields.idempotency_key === "string"
    ? fields.idempotency_key
    : null;
  const route = findFreeRoute(method, url.pathname);
  const { detailedLedger } = workspace.settings;

  const send: Send = {
    id: workspace.newId("req"),
    at,
    method,
    path: url.pathname + url.search,
    paid: method === "POST" && !route && url.pathname.startsWith("/v1/"),
    key: headers.get("idempotency-key") ?? keyInBody,
    headers: detailedLedger ? Object.fromEntries(headers) : NO_HEADERS,
    bodyBytes,
    bodySha256,
    bodyText: detailedLedger && bodyBytes <= MAX_LEDGER_TEXT_BYTES ? text : null,
    fault: null,
    jobId: null,
    answer: null,
  };
  workspace.ledger.sends.add(send);
  const jsonText = json === undefined ? null : text;
  return { send, url, headers, apiKey: apiKeyOf(headers), route, jsonText, fields };
}

/** A body longer than `keepBytes` is measured but not kept. */
async function readBody(
  request: Request,
  keepBytes: number,
): Promise<{ bodyBytes: number; bodySha256: string; text: string }> {
  const hash = createHash("sha256");
  const chunks: Uint8Array[] = [];
  let bodyBytes = 0;
  for await (const chunk of request.body ?? []) {
    hash.update(chunk);
    bodyBytes += chunk.length;
    if (bodyBytes <= keepBytes) chunks.push(chunk);
    else chunks.length = 0;
  }
  return { bodyBytes, bodySha256: hash.digest("hex"), text: Buffer.concat(chunks).toString() };
}

function parseJson(text: string): unknown {
  if (text === "") return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function apiKeyOf(headers: Headers): string {
  const authorization = headers.get("authorization");
  if (authorization === null) return headers.get("x-api-key") ?? "";
  return headers.has("x-api-key") ? "" : /^Bearer (.+)$/i.exec(authorization)?.[1] ?? "";
}
