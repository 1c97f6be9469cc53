// Prints the state diagram of docs/architecture.md, from the moves that the model allows.
import { MOVES } from "../src/model/invariants.ts";

export function diagram(): string {
  const arrows = Object.entries(MOVES).flatMap(([from, moves]) =>
    Object.entries(moves).map(([to, cause]) => `  ${from} --> ${to}: ${cause}`)
  );
  return ["stateDiagram-v2", "  [*] --> queued: a call", ...arrows].join("\n");
}

if (import.meta.main) console.log(diagram());
