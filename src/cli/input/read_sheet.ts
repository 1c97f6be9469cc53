import type { Buffer } from "node:buffer";
import { pipeline } from "node:stream";
import { CsvError, parse } from "csv-parse";
import { parse as parseAll } from "csv-parse/sync";
import { LIMITS } from "../../base/limits.ts";
import { BadFile } from "./bad_input.ts";
import { type Chunks, putBack, take } from "./chunks.ts";

export interface Header {
  /** The header's number, counted as a spreadsheet counts rows. */
  row: number;
  names: string[];
  delimiter: string;
}

export interface Row {
  row: number;
  cells: string[];
}

export interface Sheet {
  header: Header;
  /** The rows under the header, without the empty ones. */
  rows: AsyncIterable<Row>;
}

const DELIMITERS = [",", ";", "\t", "|"];
const CSV = { record_delimiter: ["\r\n", "\n", "\r"], relax_column_count: true };
/** A title may hold stray quotes, and the head is cut off anywhere, perhaps inside a quoted cell. */
const LENIENT = { ...CSV, relax_quotes: true, skip_records_with_error: true };
const QUOTED_CELL = /(^|[,;\t|]) *"(?:[^"]|"")*" *([,;\t|]|$)/;
/** How far down the header is looked for. */
const HEAD = { rows: 100, bytes: 64 * 1024 };
const NAMES_SHOWN = 20;

/** Two spellings of one column's name, such as `Order ID` and `order_id`, give the same text. */
export function columnId(name: string): string {
  return name.normalize("NFKC").toLowerCase().replace(/[\s_\-\p{Cf}]/gu, "");
}

/** Reads UTF-8 text as a sheet. Its header is the first row that names all of `columns`. */
export async function readSheet(chunks: Chunks, columns: string[]): Promise<Sheet> {
  const head = await take(chunks, HEAD.bytes);
  const { end, ...header } = findHeader(head, columns);
  return { header, rows: readRows(putBack(head.subarray(end), chunks), header) };
}

function findHeader(head: Buffer, columns: string[]): Header & { end: number } {
  let nearest: { row: number; names: string[]; missing: string[] } | undefined;
  let row = 0;
  // A title may have any form, so each row's delimiter is found from that row alone.
  for (const { text, end } of firstRows(head)) {
    row++;
    const delimiter = delimiterOf(text);
    const [cells = []] = parseAll(text, { ...LENIENT, delimiter });
    const names = cells.map((name) => name.trim().replace(/^"(.*)"$/s, "$1"));
    const ids = names.map(columnId);
    const missing = columns.filter((column) => !ids.includes(columnId(column)));
    if (missing.length === 0) return { row, names, delimiter, end };
    const isNearer = !nearest || missing.length < nearest.missing.length;
    if (isNearer && ids.some(Boolean)) nearest = { row, names, missing };
  }
  if (!nearest) throw new BadFile("It is empty.");
  throw new BadFile(
    `No row names every column that the template uses. Row ${nearest.row} has no column ` +
      `${quoted(nearest.missing)}. It has ${quoted(nearest.names.slice(0, NAMES_SHOWN))}.`,
  );
}

/** The delimiter beside a quoted cell, or else the commonest. A tie goes to the more usual one. */
function delimiterOf(row: string): string {
  const [quotedCell, before, after] = QUOTED_CELL.exec(row) ?? [];
  if (quotedCell) return after || before || DELIMITERS[0];
  const cells = (delimiter: string): number => row.split(delimiter).length;
  return DELIMITERS.toSorted((a, b) => cells(b) - cells(a))[0];
}

/** The text of each row, which a quoted line break does not end, and the byte where it ends. */
function* firstRows(head: Buffer): Generator<{ text: string; end: number }> {
  const ends: number[] = [];
  parseAll(head, {
    ...LENIENT,
    delimiter: DELIMITERS,
    to: HEAD.rows,
    on_record: (record, { bytes }) => (ends.push(bytes), record),
  });
  for (const [index, end] of ends.entries()) {
    yield { text: head.toString("utf8", ends[index - 1], end).replace(/[\r\n]+$/, ""), end };
  }
}

async function* readRows(chunks: Chunks, header: Header): AsyncGenerator<Row> {
  const { delimiter, names } = header;
  const parser = parse({ ...CSV, delimiter, trim: true, max_record_size: LIMITS.bodyBytes });
  let row = header.row;
  try {
    // An error of either stream comes out of the loop.
    for await (const cells of pipeline(chunks, parser, () => {}) as AsyncIterable<string[]>) {
      row++;
      // Files that were joined repeat their header.
      const isHeader = names.every((name, index) => name === cells[index]);
      if (!isHeader && cells.some((cell) => cell.trim() !== "")) yield { row, cells };
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const index = Number(error.index);
    const place = `Row ${header.row + Number(error.records) + 1}, column ${
      names[index] ? quoted([names[index]]) : index + 1
    }`;
    throw new BadFile(
      error.code === "CSV_MAX_RECORD_SIZE"
        ? `${place}: the row is longer than ${LIMITS.bodyBytes} bytes.`
        : `${place}: a quote is not closed, or stands in the middle of the cell. ` +
          'Put the whole cell in quotes, and write each quote inside it twice ("").',
    );
  }
}

function quoted(names: string[]): string {
  return names.map((name) => JSON.stringify(name.slice(0, 60))).join(", ");
}
