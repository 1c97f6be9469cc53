import { Buffer, isAscii, isUtf8 } from "node:buffer";
import iconv from "iconv-lite";
import { BadFile } from "./bad_input.ts";
import { type Chunks, putBack, take } from "./chunks.ts";

const EXPECTED = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "cp1252"];
/** Excel writes these too. A guess at one is too unsure to pay for, so a person confirms it. */
const OTHERS = ["cp1251", "cp932", "cp949", "gb18030"];
/** A few Western accents can look like one of those, but with far less confidence than this. */
const LIKELY = 0.1;
const SAVE_AS = 'save the sheet as "CSV UTF-8".';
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
  // The detector's tables take 70 MB, and it would say the same of whole lines of valid UTF-8.
  const lines = sample.subarray(0, sample.lastIndexOf("\n") + 1);
  if (isUtf8(lines) && !isAscii(lines) && !lines.includes(0)) return "utf-8";
  const { detect } = await import("jschardet");
  const { encoding, confidence, mimeType } = detect(sample, {
    detectEncodings: [...EXPECTED, ...OTHERS],
  });
  if (!encoding) {
    throw new BadFile(
      `It is not a text file (${mimeType}). If it is a workbook, such as an .xlsx, ${SAVE_AS}`,
    );
  }
  if (!/^(utf|ascii|windows-1252)/i.test(encoding)) {
    if (confidence < LIKELY) return "windows-1252";
    throw new BadFile(
      `It is damaged, or in ${encoding}. Add --encoding ${encoding} if it is, or ${SAVE_AS}`,
    );
  }
  // The detector gives both byte orders one name, which the decoder takes for little-endian.
  return encoding === "UTF-16" && sample[0] === 0xfe ? "utf-16-be" : encoding;
}
