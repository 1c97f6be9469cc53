import { note } from "./output.ts";

const SHOWN = 50;

/** What went wrong in a run over many items. It is held back until the progress bar has gone. */
export class Problems {
  size = 0;
  #lines: string[] = [];

  add(line: string): void {
    if (this.size++ < SHOWN) this.#lines.push(line);
  }

  [Symbol.dispose](): void {
    this.#lines.forEach(note);
    if (this.size > SHOWN) note(`… and ${this.size - SHOWN} more. --json prints them all.`);
  }
}
