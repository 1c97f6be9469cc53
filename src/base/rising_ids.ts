const SERIALS = 36 ** 4;
/** The length of a time in base 36, from 1972 to 2059. */
const TIME_CHARS = 8;
let serial = 0;

/** A new id for the process `owner`. Ids sort by time, which makes writes under them cheap appends. */
export function risingId(now: number, owner: string): string {
  return now.toString(36) + (serial++ % SERIALS).toString(36).padStart(4, "0") + owner;
}

/** The time at which an id was made. */
export function timeOfId(id: string): number {
  return parseInt(id.slice(0, TIME_CHARS), 36);
}

/** A text that sorts before every id made at or after `time`, and after those made before. */
export function firstIdAt(time: number): string {
  return Math.max(Math.floor(time), 0).toString(36).padStart(TIME_CHARS, "0");
}
