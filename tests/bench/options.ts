export const CONTENDERS = ["restate", "pass-through", "submits", "proxy"] as const;

/** The command line's options; `deno task bench --help` describes each. */
export interface Options {
  seconds: number;
  warmup: number;
  rounds: number;
  contenders: (typeof CONTENDERS)[number][];
  keys: "order" | "random";
  window: number;
  writes: number;
  windows: number;
  queued: number;
  tenants: number;
  places: number[];
  records: number;
  transfer: number;
  jobs: number;
  node: string;
  denokv: string;
  denoFlag: string[];
  against: string | undefined;
  keep: boolean;
  isolated: boolean;
}
