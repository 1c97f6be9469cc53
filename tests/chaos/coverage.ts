/** Counts added up over many runs, so that a simulation that exercises nothing shows. */
export class Coverage {
  readonly counts: Record<string, number> = {};

  add(counts: Record<string, number>): void {
    for (const name in counts) this.counts[name] = (this.counts[name] ?? 0) + counts[name];
  }

  /** One line for each group. */
  toString(): string {
    const groups = Map.groupBy(Object.keys(this.counts).sort(), (name) => name.split(": ")[0]);
    return [...groups].map(([group, names]) =>
      `${group}: ${
        names.map((name) => `${name.slice(group.length + 2)} ${this.counts[name]}`).join(", ")
      }`
    ).join("\n");
  }
}
