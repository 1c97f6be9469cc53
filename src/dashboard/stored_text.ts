import type { Submits } from "../app.ts";
import { LIMITS } from "../base/limits.ts";
import { toText } from "../base/text.ts";
import { latest, type Submit } from "../model/submit.ts";

/** The request's body, or null if it has been dropped, is not text, or is too large for a page. */
export async function bodyText(submits: Submits, submit: Submit): Promise<string | null> {
  if ((latest(submit).request.body?.size ?? 0) > LIMITS.smallBodyBytes) return null;
  const bytes = await submits.requestBody(submit);
  return bytes && toText(bytes);
}
