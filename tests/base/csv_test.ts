import { parse } from "csv-parse/sync";
import { csvHeader, csvRows } from "../../src/base/csv.ts";
import { assert } from "../support/assert.ts";

Deno.test("a CSV file has a byte order mark and CRLF, and its cells read back as written", () => {
  const cells = ["café 凧", 'a "b", c', "two\nlines", "a;b", " 007", "0.40"];
  const file = csvHeader(["a", "b", "c", "d", "e", "f"]) + csvRows([cells]);
  assert(file.startsWith("\ufeffa,b,c,d,e,f\r\n") && file.endsWith("\r\n"));
  assert.deepEqual(parse(file, { bom: true })[1], cells);
  assert.equal(csvRows([[null, 3, undefined, "x"]], ";"), ";3;;x\r\n");
});

Deno.test("no cell is a formula, in the header either", () => {
  const formulas = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "＝1"];
  const rows = parse(csvHeader(formulas) + csvRows([formulas]), { bom: true });
  assert.deepEqual(rows, [1, 2].map(() => formulas.map((cell) => `'${cell}`)));
});
