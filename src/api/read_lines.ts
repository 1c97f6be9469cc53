// Turns JSON Lines into calls. The command line checks a file by the same rules.
import { invalid, Refusal, refuse } from "../base/errors.ts";
import { LIMITS } from "../base/limits.ts";
import { type Bytes, toText } from "../base/text.ts";
import type { Call } from "../model/call.ts";
import { type CallHeaders, readEnvelope } from "./read_call.ts";

const NEWLINE = 0x0a;

/** The call of each line that is not blank, or why that line is none. */
export function readLines(bytes: Bytes, headers: CallHeaders): (Call | Refusal)[] {
  if (headers.given.get("idempotency-key") !== null) {
    throw invalid("Idempotency-Key", "cannot name many submits. Give each line its own key.");
  }
  return split(bytes).map((line) => {
    try {
      return readLine(line, headers);
    } catch (error) {
      if (error instanceof Refusal) return error;
      throw error;
    }
  });
}

export function readLine(bytes: Bytes, headers: CallHeaders): Call {
  const call = readEnvelope(bytes, headers);
  if (call.dryRun) {
    throw invalid("dry_run", "cannot be set on a line. Ask for a dry run of them all.");
  }
  return call;
}

function split(bytes: Bytes): Bytes[] {
  const lines: Bytes[] = [];
  for (let start = 0, read = 0; start < bytes.length; read++) {
    if (read === LIMITS.linesInOneCall) {
      throw refuse(
        "payload_too_large",
        `The body has over ${LIMITS.linesInOneCall} lines. Send it in parts.`,
      );
    }
    const end = bytes.indexOf(NEWLINE, start) + 1 || bytes.length;
    const line = bytes.subarray(start, end);
    if (toText(line)?.trim() !== "") lines.push(line);
    start = end;
  }
  if (lines.length === 0) {
    throw invalid("request", "must hold one body for POST /submits on each line.");
  }
  return lines;
}
