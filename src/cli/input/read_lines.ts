import { Buffer } from "node:buffer";
import { createInterface } from "node:readline";
import { Readable } from "node:stream";
import { type Bytes, toText } from "../../base/text.ts";
import { BadFile } from "./bad_input.ts";
import { type Chunks, putBack, take } from "./chunks.ts";

const HEAD_BYTES = 4096;
const ONE_ON_EACH_LINE = "A batch has one whole JSON object on each line, with no commas between.";

/** The lines of a JSON Lines file that are not blank, byte for byte. */
export async function* readLines(chunks: Chunks): AsyncGenerator<{ row: number; bytes: Bytes }> {
  const head = await take(chunks, HEAD_BYTES);
  checkStart(head.toString("utf8", 0, HEAD_BYTES));
  let row = 0;
  // Latin-1 has one character for each byte, so the lines come through exactly as written.
  const input = Readable.from(putBack(head, chunks), { objectMode: false }).setEncoding("latin1");
  for await (const text of createInterface({ input, crlfDelay: Infinity })) {
    row++;
    const bytes = Buffer.from(text, "latin1");
    if (toText(bytes)?.trim() !== "") yield { row, bytes };
  }
}

/** Another kind of file gets one message, and not one for each of its lines. */
function checkStart(head: string): void {
  const start = head.trimStart();
  const at = `Line ${head.slice(0, head.length - start.length).split("\n").length}`;
  if (start.startsWith("[")) throw new BadFile(`${at} begins a JSON array. ${ONE_ON_EACH_LINE}`);
  if (/^\{\s*\n/.test(start)) {
    throw new BadFile(`${at} begins an object that runs over several lines. ${ONE_ON_EACH_LINE}`);
  }
  if (start === "" || start.startsWith("{")) return;
  throw new BadFile(
    `${at} does not begin with "{", so this is not JSON Lines in UTF-8. ` +
      'For a spreadsheet, save it as "CSV UTF-8" and add --template.',
  );
}
