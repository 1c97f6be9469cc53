import { Buffer } from "node:buffer";
import { createReadStream, statSync } from "node:fs";
import process from "node:process";
import { createInterface } from "node:readline";
import { messageOf, Refusal } from "../base/errors.ts";
import { toText } from "../base/text.ts";
import type { Batch } from "./batch.ts";
import { badInput } from "./exit.ts";
import { report } from "./output.ts";
import { Problems } from "./problems.ts";
import { startProgress } from "./progress.ts";

/** Adds a file's good lines to `batch`, names the bad ones, and returns how many those are. */
export async function checkFile(
  file: string,
  batch: Batch,
  { json, signal }: { json?: boolean; signal: AbortSignal },
): Promise<number> {
  using problems = new Problems();
  try {
    using bar = startProgress("Checking", file === "-" ? 0 : statSync(file).size);
    // Latin-1 has one character for each byte, so the lines come through exactly as written.
    const input = (file === "-" ? process.stdin : createReadStream(file)).setEncoding("latin1");
    input.on("data", (chunk) => bar.increment(chunk.length));
    let line = 0;
    for await (const text of createInterface({ input, crlfDelay: Infinity, signal })) {
      line++;
      const bytes = Buffer.from(text, "latin1");
      if (toText(bytes)?.trim() === "") continue;
      try {
        batch.add(line, bytes);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        const { code, message } = error.failure.error;
        problems.add(`line ${line}: ${message}`);
        report(json, { line, outcome: "bad", error: { code, message } });
      }
    }
  } catch (error) {
    throw badInput(`${file} cannot be checked (${messageOf(error)}). Nothing was sent.`);
  }
  return problems.size;
}
