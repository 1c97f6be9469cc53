import { markOfBackup, wasWrittenTo } from "./adapter.ts";
import type { Checker } from "./checker.ts";
import type { Commit, Disk } from "./disk.ts";
import type { Process } from "./process.ts";
import type { World } from "./world.ts";

/** Takes copies of the store while it is being served, and puts one back. */
export class Backups {
  #copy: { at: number; rows: Commit["writes"]; rewindChecker: () => void } | null = null;

  constructor(
    private readonly world: World,
    private readonly disk: Disk,
    private readonly checker: Checker,
  ) {}

  get hasCopy(): boolean {
    return this.#copy !== null;
  }

  take(): void {
    const { clock, stored, journal } = this.world;
    journal.note("a backup is made");
    this.#copy = { at: clock.now, rows: stored.copy(), rewindChecker: this.checker.backedUp() };
  }

  /** How old the copy can be seen to be. One that was never written to is a new store. */
  get ageMs(): number {
    const { at, rows } = this.#copy!;
    return wasWrittenTo(rows) ? this.world.clock.now - at : 0;
  }

  /** No sidecar may be running. `sume-once backup` marks its copies; a disk's snapshot has no mark. */
  restore(marked: boolean, lastProcess: Process): Promise<void> {
    const { clock, stored, journal } = this.world;
    const { at, rows, rewindChecker } = this.#copy!;
    const writes = [
      ...stored.copy().map(({ key }) => ({ key, value: undefined })),
      ...rows,
      ...marked ? [markOfBackup(at)] : [],
    ];
    return new Promise((resolve) =>
      clock.atOnce(async () => {
        for (const write of writes) {
          const result = await this.disk.commit({ checks: [], writes: [write] });
          stored.apply([write], (result as Deno.KvCommitResult).versionstamp);
        }
        journal.note(`the store is put back to ${journal.time(at)}`);
        this.world.restoredAt = clock.now;
        rewindChecker();
        journal.count(`restore: ${marked ? "of a backup" : "of an old file with no mark"}`);
        // Nothing tells the sidecar to wait for a person, so putting it back asks for what it holds.
        if (!marked) this.checker.released(lastProcess);
        resolve();
      })
    );
  }
}
