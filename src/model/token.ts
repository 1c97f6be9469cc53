import type { TokenRole } from "./permissions.ts";

/** What a token allows, as its maker asks for it. */
export interface TokenRequest {
  name: string;
  role: TokenRole;
  tenant?: string;
}

export interface Token extends TokenRequest {
  id: string;
  createdAt: number;
}

/** A token is `once_`, its id and its secret. The id finds its row, and is no secret. */
export const TOKEN = /once_([0-9a-f]{16})_[0-9a-f]{64}/;

/** Whether the text holds what looks like a token, this sidecar's or another's. */
export function quotesToken(text: string): boolean {
  return TOKEN.test(text);
}
