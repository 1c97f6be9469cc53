import { createWriteStream, rmSync, statSync } from "node:fs";
import { extname, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf } from "../base/errors.ts";
import { badInput, CommandError, EXIT } from "./exit.ts";

type Text = string | Uint8Array;

/** The file of `--out`. It is checked before any work, and it appears whole or not at all. */
export class OutFile {
  readonly format: "csv" | "jsonl";
  #partial: string;

  constructor(readonly path: string, inputs: (string | undefined)[] = []) {
    const extension = extname(path).toLowerCase();
    this.format = [".jsonl", ".ndjson"].includes(extension) ? "jsonl" : "csv";
    this.#partial = `${path}.partial`;
    if ([".xlsx", ".xls", ".ods", ".json"].includes(extension)) {
      throw badInput(`--out writes CSV or JSON Lines. End its name with .csv or .jsonl.`);
    }
    if (inputs.some((input) => input !== undefined && resolve(input) === resolve(path))) {
      throw badInput(`--out would overwrite ${path}, which is needed to run the command again.`);
    }
    try {
      if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) {
        throw new Error("it is not a file");
      }
      Deno.writeTextFileSync(this.#partial, "");
      rmSync(this.#partial);
    } catch (error) {
      throw badInput(`--out ${path} cannot be written: ${messageOf(error)}`);
    }
  }

  async write(parts: Iterable<Text> | AsyncIterable<Text>): Promise<void> {
    try {
      await pipeline(parts, createWriteStream(this.#partial));
      await Deno.rename(this.#partial, this.path);
    } catch (error) {
      rmSync(this.#partial, { force: true });
      if (error instanceof CommandError) throw error;
      throw new CommandError(
        EXIT.failed,
        "write_failed",
        `${this.path} was not written: ${messageOf(error)}`,
      );
    }
  }
}
