import type { Send } from "./ledger.ts";

/** A request as the simulator read it. */
export interface Call {
  send: Send;
  url: URL;
  headers: Headers;
  /** Empty where there is none, or where it came in a form that Sume does not take. */
  apiKey: string;
  /** Null where the body is not JSON. */
  jsonText: string | null;
  /** The members of a body that is a JSON object. */
  fields: Record<string, unknown>;
}
