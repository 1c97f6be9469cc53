export const CHARGE_STATES = ["possible", "held", "charged", "refunded"] as const;
export type ChargeState = typeof CHARGE_STATES[number];

/** One job that exists or may exist, and what it costs. Part of the stored format. */
export interface Charge {
  attempt: number;
  jobId: string | null;
  state: ChargeState;
  /** Millionths of a dollar, or null if unknown. For a refund, the amount that came back. */
  micros: number | null;
  /** The hour of its first send in the operator's time zone, which also names its day and month. */
  hour: string;
}
