const SERIALS = 36 ** 4;
let serial = 0;

/** A new id for the process `owner`. Ids sort by time, which makes writes under them cheap appends. */
export function risingId(now: number, owner: string): string {
  return now.toString(36) + (serial++ % SERIALS).toString(36).padStart(4, "0") + owner;
}
