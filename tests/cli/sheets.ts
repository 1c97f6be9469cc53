import { Buffer } from "node:buffer";
import { parse } from "csv-parse/sync";
import { type Json, PAID_PATH, type Sidecar } from "../support/mod.ts";

const TEMPLATE = {
  path: PAID_PATH,
  run: { tenant: "{{Customer}}", order: "{{Order}}", format: "promo", version: "v1" },
  body: { model: "video-1.0", prompt: "{{Prompt}}" },
};
export const SUBMIT = "submit orders.csv --template promo.json";

export function writeSheet({ directory }: Sidecar, content: string | Uint8Array): void {
  Deno.writeTextFileSync(
    `${directory}/promo.json`,
    JSON.stringify(TEMPLATE, null, 2).replaceAll("\n", "\r\n"),
  );
  Deno.writeFileSync(`${directory}/orders.csv`, Buffer.from(content));
}

export function readResults({ directory }: Sidecar, delimiter = ","): Json[] {
  return parse(Deno.readFileSync(`${directory}/results.csv`), {
    bom: true,
    columns: true,
    delimiter,
  });
}
