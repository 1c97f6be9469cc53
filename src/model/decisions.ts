import { type Match, match } from "./match.ts";
import { type MaySend, maySend } from "./may_send.ts";

/** The two questions that decide money. They are handed in, so that a test can plant a wrong answer. */
export interface Decisions {
  maySend: MaySend;
  match: Match;
}

export const DECISIONS: Decisions = { maySend, match };
