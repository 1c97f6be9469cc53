import { createReadStream, statSync } from "node:fs";
import process from "node:process";
import { addAbortSignal } from "node:stream";
import { messageOf, Refusal } from "../../base/errors.ts";
import { badInput, CommandError, EXIT } from "../exit.ts";
import { count, note, report } from "../output.ts";
import { Problems } from "../problems.ts";
import { startProgress } from "../progress.ts";
import { BadRow } from "./bad_input.ts";
import { CheckedFile, KeyTaken } from "./checked_file.ts";
import type { Chunks } from "./chunks.ts";
import { readLines } from "./read_lines.ts";
import { readSheet } from "./read_sheet.ts";
import { Template } from "./template.ts";
import { toUtf8 } from "./to_utf8.ts";

export interface FileFlags {
  template?: string;
  encoding?: string;
  json?: boolean;
}

/** Reads all of a file, or `-`. If any row is bad, it names each one and throws. */
export async function checkFile(
  path: string,
  flags: FileFlags,
  signal: AbortSignal,
): Promise<CheckedFile> {
  const template = flags.template === undefined ? null : readTemplate(flags.template);
  const file = new CheckedFile();
  using problems = new Problems();
  const check = (row: number, add: () => void): void => {
    try {
      add();
    } catch (error) {
      const { code, message, column } = problemOf(error, template);
      problems.add(`${file.unit} ${row}${column ? `, column "${column}"` : ""}: ${message}`);
      report(flags.json, { [file.unit]: row, column, outcome: "bad", error: { code, message } });
    }
  };
  try {
    const chunks = readChunks(path, signal);
    if (template) {
      const { header, rows } = await readSheet(toUtf8(chunks, flags.encoding), template.columns);
      const fill = template.filler(file.header = header);
      for await (const { row, cells } of rows) check(row, () => file.add(row, fill(cells), cells));
    } else {
      for await (const { row, bytes } of readLines(chunks)) check(row, () => file.add(row, bytes));
    }
  } catch (error) {
    if (!signal.aborted) throw unusable(path, error);
  }
  if (signal.aborted) {
    throw new CommandError(EXIT.interrupted, "interrupted", "Interrupted. Nothing was sent.");
  }
  if (problems.size > 0 || file.size === 0) {
    const found = problems.size > 0 ? count(problems.size, `bad ${file.unit}`) : `no ${file.unit}s`;
    const rule = template ? "" : " Each line must be one whole body for POST /submits.";
    throw badInput(`${path} has ${found}, so nothing was sent.${rule}`);
  }
  for (const [column, rows] of template?.emptyCells ?? []) {
    note(`Column "${column}" is empty in ${count(rows, "row")}, and is filled in as empty text.`);
  }
  return file;
}

async function* readChunks(path: string, signal: AbortSignal): Chunks {
  using bar = startProgress("Checking", path === "-" ? 0 : statSync(path).size);
  for await (
    const chunk of addAbortSignal(signal, path === "-" ? process.stdin : createReadStream(path))
  ) {
    bar.increment(chunk.length);
    yield chunk;
  }
}

function readTemplate(path: string): Template {
  try {
    return new Template(Deno.readFileSync(path));
  } catch (error) {
    throw unusable(`The template ${path}`, error);
  }
}

function unusable(what: string, error: unknown): CommandError {
  return badInput(`${what} cannot be used, so nothing was sent. ${messageOf(error)}`);
}

function problemOf(
  error: unknown,
  template: Template | null,
): { code: string; message: string; column?: string } {
  if (error instanceof KeyTaken) {
    const column = template?.columnsBehind("key");
    return { code: "idempotency_conflict", message: error.message, column };
  }
  if (error instanceof BadRow) {
    return { code: "invalid_request", message: error.message, column: error.column };
  }
  if (!(error instanceof Refusal)) throw error;
  const { code, message, details } = error.failure.error;
  return { code, message, column: template?.columnsBehind(String(details?.field)) };
}
