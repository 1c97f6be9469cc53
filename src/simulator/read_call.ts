import { Buffer } from "node:buffer";
import { createHash } from "node:crypto";
import type { Call } from "./call.ts";
import { isObject } from "./exact_json.ts";
import type { Send } from "./ledger.ts";
import { jobKindAt, modelAt, STORAGE_UPLOAD_PATH, UPLOAD_PATH } from "./paths.ts";
import type { Settings } from "./settings.ts";
import type { Workspace } from "./workspace.ts";

const MAX_LEDGER_TEXT_BYTES = 4096;
const NO_HEADERS = Object.freeze({});

/** Reads a request and enters it in the ledger. */
export async function readCall(
  workspace: Workspace,
  request: Request,
  { url, paid }: { url: URL; paid: boolean },
): Promise<Call> {
  const at = workspace.environment.now();
  const { method, headers } = request;
  const { detailedLedger, maxBodyBytes, closeOnTooLarge, auth } = workspace.settings;
  const isUpload = url.pathname === UPLOAD_PATH || url.pathname === STORAGE_UPLOAD_PATH;
  const { bodyBytes, bodySha256, text } = await readBody(request, {
    keepBytes: isUpload ? MAX_LEDGER_TEXT_BYTES : maxBodyBytes,
    readBytes: paid && closeOnTooLarge ? maxBodyBytes : Infinity,
  });
  const json = parseJson(text);
  const fields = isObject(json) ? json : {};
  const keyInBody = jobKindAt(url.pathname) !== "job" && typeof fields.idempotency_key === "string"
    ? fields.idempotency_key
    : null;

  const send: Send = {
    id: workspace.newId("req"),
    at,
    method,
    path: url.pathname + url.search,
    paid,
    key: headers.get("idempotency-key") ?? keyInBody,
    model: typeof fields.model === "string" ? fields.model : modelAt(url.pathname),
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
  return { send, url, headers, apiKey: apiKeyOf(headers, auth), jsonText, fields };
}

/** A body longer than `keepBytes` is measured but not kept. Reading stops past `readBytes`. */
async function readBody(
  request: Request,
  { keepBytes, readBytes }: { keepBytes: number; readBytes: number },
): Promise<{ bodyBytes: number; bodySha256: string; text: string }> {
  const hash = createHash("sha256");
  const chunks: Uint8Array[] = [];
  let bodyBytes = 0;
  // Cancelling the body would close the connection before the answer.
  for await (const chunk of request.body?.values({ preventCancel: true }) ?? []) {
    hash.update(chunk);
    bodyBytes += chunk.length;
    if (bodyBytes <= keepBytes) chunks.push(chunk);
    else chunks.length = 0;
    if (bodyBytes > readBytes) break;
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

function apiKeyOf(headers: Headers, auth: Settings["auth"]): string {
  const authorization = headers.get("authorization");
  if (authorization === null) return auth === "bearer" ? "" : headers.get("x-api-key") ?? "";
  return headers.has("x-api-key") ? "" : /^Bearer (.+)$/i.exec(authorization)?.[1] ?? "";
}
