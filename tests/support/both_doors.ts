import { type Door, DOORS } from "./sidecar.ts";

/** Runs a story through each door at the same time, so that their waits overlap. */
export async function bothDoors(story: (door: Door) => Promise<void>): Promise<void> {
  const results = await Promise.allSettled(DOORS.map((door) => story(door)));
  for (const [index, result] of results.entries()) {
    if (result.status === "fulfilled") continue;
    throw new Error(`Through the ${DOORS[index]}`, { cause: result.reason });
  }
}
