import { parse } from "@humanwhocodes/momoa";

/**
 * Why and where a text is not JSON, as in "a comma stands before the closing } at line 1, column 8".
 * `JSON.parse` gives no position for some of the commonest slips.
 */
export function jsonProblem(text: string): string {
  if (text.trim() === "") return "it is empty";
  try {
    parse(text);
    return "it cannot be read";
  } catch (error) {
    const { offset, line, column } = error as { offset: number; line: number; column: number };
    return `${causeAt(text, offset)} at line ${line}, column ${column}`;
  }
}

function causeAt(text: string, offset: number): string {
  if (offset >= text.trimEnd().length) return "it ends too early";
  const [found] = text.slice(offset, offset + 2);
  const previous = text.slice(0, offset).trimEnd().at(-1);
  if (previous === "," && "}]".includes(found)) {
    return `a trailing comma stands before the ${found}`;
  }
  if (found === "'") return "a single quote stands where JSON needs a double quote";
  if (found === "/") return "a comment, which JSON does not allow, begins";
  if (found < " ") return "a string holds a line break or control character that is not escaped";
  return `${JSON.stringify(found)} is not expected`;
}
