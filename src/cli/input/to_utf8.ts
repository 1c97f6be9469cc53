import { Buffer, isAscii } from "node:buffer";
import iconv from "iconv-lite";
import { BadFile } from "./bad_input.ts";
import { type Chunks, putBack, take } from "./chunks.ts";

/** What spreadsheets write: Unicode, and the Windows encodings that can be told apart. */
const ENCODINGS = "utf-8 utf-16 utf-16-le utf-16-be cp1252 cp1251 cp932 cp949 gb18030".split(" ");
const SAMPLE_BYTES = 64 * 1024;

/** A sheet's bytes as UTF-8 with no byte order mark. What cannot be decoded becomes U+FFFD. */
export async function* toUtf8(chunks: Chunks, encoding?: string): Chunks {
  let sample = await take(chunks, SAMPLE_BYTES);
  // Plain ASCII is the same in all these encodings, so it says nothing about what follows it.
  while (!encoding && isAscii(sample) && !sample.includes(0)) {
    if (sample.length === 0) return;
    yield sample;
    sample = await take(chunks, SAMPLE_BYTES);
  }
  // The sample may end inside its only telling character.
  sample = Buffer.concat([sample, await take(chunks, 1)]);
  encoding ??= await encodingOf(sample);
  if (!iconv.encodingExists(encoding)) throw new BadFile(`--encoding ${encoding} is not known.`);
  const decoder = iconv.getDecoder(encoding);
  for await (const chunk of putBack(sample, chunks)) yield Buffer.from(decoder.write(chunk));
  yield Buffer.from(decoder.end() ?? "");
}

async function encodingOf(sample: Buffer): Promise<string> {
  const { detect } = await import("jschardet");
  const { encoding, mimeType } = detect(sample, { detectEncodings: ENCODINGS });
  // The detector gives both byte orders one name, which the decoder takes for little-endian.
  if (encoding === "UTF-16" && sample[0] === 0xfe) return "utf-16-be";
  if (encoding) return encoding;
  throw new BadFile(
    `It is not a text file (${mimeType}). If it is a workbook, such as an .xlsx, ` +
      'save the sheet as "CSV UTF-8".',
  );
}
