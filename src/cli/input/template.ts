import { readObject } from "../../model/read_object.ts";
import { type Span, spans } from "../../base/json.ts";
import { type Bytes, toBytes } from "../../base/text.ts";
import { BadFile, BadRow } from "./bad_input.ts";
import { booleanOf, checkId, numberOf, textOf } from "./cells.ts";
import { columnId, type Header } from "./read_sheet.ts";

/** One `{{Column}}` of a template. */
interface Slot {
  column: string;
  type: "text" | "number" | "boolean";
  /** Where it stands in the envelope, such as `run.order`. */
  field: string;
  /** Whether the submit's key or its tenant is made from it. */
  isId: boolean;
}

const STRING_OR_SPACE = /("[^"\\]*(?:\\.[^"\\]*)*")|\s+/g;
const PLACEHOLDER = /\{\{([^{}]*)\}\}/;
const TYPED = /^(.*):\s*(number|boolean)$/s;
const KEY_FIELD = /^(key|(run|message)\..*|body\.idempotency_key)$/;

/** An envelope for `POST /submits` whose strings name the columns of a sheet. */
export class Template {
  /** The template stays text throughout, so that its own numbers keep their digits. */
  #parts: (string | Slot)[] = [];
  #slots: Slot[];
  /** For each column that has left a gap in a good row, in how many rows. */
  readonly emptyCells = new Map<string, number>();

  constructor(bytes: Bytes) {
    // Each envelope travels as one line, so the spacing between values goes.
    const text = readObject(bytes).text.replace(STRING_OR_SPACE, "$1");
    let done = 0;
    for (const { field, start, end } of stringsIn(text, 0, "")) {
      const parts = partsOf(JSON.parse(text.slice(start, end)), field);
      if (!parts) continue;
      this.#parts.push(text.slice(done, start), ...parts);
      done = end;
    }
    this.#parts.push(text.slice(done));
    this.#slots = this.#parts.filter((part) => typeof part !== "string");
    if (!this.#slots.some(({ field }) => KEY_FIELD.test(field))) {
      throw new BadFile(
        "Its key, run or message must name a column, so that each row is a submit of its own. " +
          'For example: "key": "promo-{{Order}}".',
      );
    }
  }

  get columns(): string[] {
    return [...new Set(this.#slots.map(({ column }) => column))];
  }

  /** The columns that fill an envelope's field, such as `run.order`. `key` is any kind of key. */
  columnsBehind(field: string): string | undefined {
    const slots = this.#slots.filter((slot) =>
      field === "key" ? KEY_FIELD.test(slot.field) : `${slot.field}.`.startsWith(`${field}.`)
    );
    return [...new Set(slots.map(({ column }) => column))].join(", ") || undefined;
  }

  /** The function that turns a row under `header` into its envelope. */
  filler({ names, delimiter, row }: Header): (cells: string[]) => Bytes {
    const indexes = new Map(this.columns.map((column) => [column, indexOf(column, names, row)]));
    const contents = this.columns.filter((column) =>
      !this.#slots.some((slot) => slot.column === column && slot.isId)
    );
    return (cells) => {
      if (cells.slice(names.length).some(Boolean)) {
        throw new BadRow(
          `has ${cells.length} cells, but the header has ${names.length}. ` +
            `Put quotes around a cell that holds ${JSON.stringify(delimiter)}.`,
        );
      }
      const read = (column: string): string => {
        const cell = cells[indexes.get(column) ?? -1];
        if (cell !== undefined) return textOf(cell, column);
        throw new BadRow(`is missing: the row ends after ${cells.length} of its cells.`, column);
      };
      const json = this.#parts.map((part) =>
        typeof part === "string" ? part : fill(part, read(part.column), delimiter)
      );
      const empty = contents.filter((column) => read(column) === "");
      // A note or a total under the table would otherwise be paid for.
      if (empty.length > 0 && empty.length === contents.length) {
        throw new BadRow("is empty, so the row has an id and nothing to send.", empty[0]);
      }
      for (const name of empty) this.emptyCells.set(name, (this.emptyCells.get(name) ?? 0) + 1);
      return toBytes(json.join(""));
    };
  }
}

/** The string values inside the object or array at `start`, in the order of the text. */
function* stringsIn(
  text: string,
  start: number,
  path: string,
): Generator<Span & { field: string }> {
  for (const [name, span] of spans(text, start, path)) {
    const first = text[span.start];
    if (first === '"') yield { ...span, field: path + name };
    else if (first === "{" || first === "[") yield* stringsIn(text, span.start, `${path}${name}.`);
  }
}

/** The JSON text and the slots that one string is made of, or null if it names no column. */
function partsOf(string: string, field: string): (string | Slot)[] | null {
  const pieces = string.split(PLACEHOLDER);
  if (pieces.length === 1) return null;
  const parts = pieces.map((piece, i) => i % 2 === 0 ? escaped(piece) : slotOf(piece, field));
  const typed = parts.filter((part) => typeof part !== "string").find((s) => s.type !== "text");
  if (!typed) return ['"', ...parts, '"'];
  if (parts.filter(Boolean).length === 1) return [typed];
  throw new BadFile(`{{${typed.column}:${typed.type}}} must be the whole of its string.`);
}

function slotOf(inner: string, field: string): Slot {
  const [, name = inner, type = "text"] = TYPED.exec(inner.trim()) ?? [];
  if (columnId(name) === "") throw new BadFile(`{{${inner}}} names no column.`);
  const isId = field === "tenant" || KEY_FIELD.test(field);
  return { column: name.trim(), type: type as Slot["type"], field, isId };
}

function indexOf(column: string, names: string[], row: number): number {
  const ids = names.map(columnId);
  const [first, last] = [ids.indexOf(columnId(column)), ids.lastIndexOf(columnId(column))];
  if (first === last) return first;
  throw new BadFile(
    `Row ${row}: columns ${first + 1} and ${last + 1} are both "${column}". Rename one.`,
  );
}

function fill({ column, type, isId }: Slot, text: string, delimiter: string): string {
  if (isId) checkId(text, column);
  if (type === "text") return escaped(text);
  if (type === "boolean") return String(booleanOf(text, column));
  const number = numberOf(text, column, delimiter);
  if (!isId || number === text) return number;
  throw new BadRow(`is ${text}, which as a number is another id. Remove ":number".`, column);
}

function escaped(text: string): string {
  return JSON.stringify(text).slice(1, -1);
}
