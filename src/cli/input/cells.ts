// What a cell's text means. Each function throws `BadRow` where a guess could cost money.
import { BadRow } from "./bad_input.ts";

const SPREADSHEET_ERROR = /^#(N\/A|REF!|VALUE!|NAME\?|DIV\/0!|NUM!|NULL!|SPILL!|ERROR!|#{2,})$/;
/** How a spreadsheet shortens a long number, such as 1.23E+17. */
const SHORTENED = /^-?\d(?:[.,](\d+))?e\+(\d+)$/i;
/** The marks that keep a spreadsheet from changing a cell: `="007"`, `'007` and `'=text`. */
const KEPT_AS_TEXT = /^="([^"]*)"$|^'(\d+|[-+=@].*)$/s;
/** Bytes that could not be decoded, or UTF-8 that was read as Windows-1252, as in "cafÃ©". */
const GARBLED = /[\0\ufffd]|[ÃÂ][¡-¿]|â€/;
const BOOLEANS = new Map([
  ...["true", "yes", "y", "1"].map((word) => [word, true] as const),
  ...["false", "no", "n", "0"].map((word) => [word, false] as const),
]);

/** The text that a person sees in the cell, whichever system saved it. */
export function textOf(cell: string, column: string): string {
  const text = cell.normalize().trim().replace(/\r\n?/g, "\n").replace(KEPT_AS_TEXT, "$1$2");
  if (SPREADSHEET_ERROR.test(text)) {
    throw new BadRow(`holds the spreadsheet error ${text}. Mend its formula.`, column);
  }
  if (GARBLED.test(text)) {
    throw new BadRow(
      'holds garbled characters. Mend them, save the sheet as "CSV UTF-8", or give --encoding.',
      column,
    );
  }
  return text;
}

/** Refuses what cannot be part of a key. */
export function checkId(text: string, column: string): void {
  if (text === "") throw new BadRow("is empty, but the row's key is made from it.", column);
  if (SHORTENED.test(text)) throw digitsDropped(text, column);
}

/** The number as JSON, with every digit. */
export function numberOf(text: string, column: string, delimiter: string): string {
  const [, decimals = "", power = 0] = SHORTENED.exec(text) ?? [];
  if (Number(power) > decimals.length) throw digitsDropped(text, column);
  const match = /^\+?(-?)(?=[.,]?\d)0*(\d*)(?:([.,])(\d+))?(e[-+]\d+)?$/i.exec(text);
  if (!match) throw notA("number, such as 12 or 0.5", text, column);
  const [, sign, whole, point, fraction, exponent = ""] = match;
  // Where sheets are saved with semicolons, a point may separate thousands, as a comma may elsewhere.
  const mayBeThousands = (point === "," || delimiter === ";") && fraction?.length === 3;
  if (mayBeThousands && !exponent && whole.length >= 1 && whole.length <= 3) {
    const decimal = `${whole}.${fraction.endsWith("0") ? fraction.slice(0, 2) : `${fraction}0`}`;
    throw new BadRow(
      `is ${text}, which is ambiguous. Write ${whole}${fraction} or ${decimal}.`,
      column,
    );
  }
  return `${sign}${whole || "0"}${fraction ? `.${fraction}` : ""}${exponent}`;
}

export function booleanOf(text: string, column: string): boolean {
  const value = BOOLEANS.get(text.toLowerCase());
  if (value === undefined) throw notA("boolean: true, false, yes, no, 1 or 0", text, column);
  return value;
}

function digitsDropped(text: string, column: string): BadRow {
  return new BadRow(
    `is ${text}, a long number whose digits a spreadsheet has dropped. ` +
      "Format the column as text, and enter its values again.",
    column,
  );
}

function notA(kind: string, text: string, column: string): BadRow {
  const found = text === "" ? "empty" : JSON.stringify(text.slice(0, 40));
  return new BadRow(`is ${found}, but the template needs a ${kind}.`, column);
}
