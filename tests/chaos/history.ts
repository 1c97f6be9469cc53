import type { Charge } from "../../src/simulator/ledger.ts";
import type { Order } from "./order.ts";
import type { Process } from "./process.ts";
import type { Attempt, Limits, Submit } from "./record.ts";
import { isListed, type Scenario } from "./scenario.ts";

/** A call to the sidecar about one order. */
export interface Call {
  order: Order;
  /** A release is an operator's lifting of the pause that follows a restore. */
  kind: "submit" | "read" | "withdraw" | "resend" | "abandon" | "adopt" | "release";
  attempt?: number;
  force?: boolean;
  reopen?: boolean;
  edit?: number;
  /** The key that a caller who cannot keep one has made up for this call. */
  givenKey?: string;
  isTool?: boolean;
  /** Infinity for a hand-over. */
  waitMs?: number;
}

/** What an answer said. */
export interface Told {
  status: number;
  /** Set if the error is the sidecar's own. */
  code?: string;
  key?: string;
  state?: string;
  attempt?: number;
  jobId?: string;
}

/** A call that has reached a sidecar. */
export interface Made extends Call {
  process: Process;
  startedAt: number;
  /** The live attempt at that time. */
  attemptThen: number;
  /** The job that the live attempt had been accepted with by then. */
  jobThen: string | null;
  /** Whether the attempt that it names was the live one at any time while it could act. */
  metItsAttempt: boolean;
  /** When it was answered, or its sidecar died. */
  answeredAt: number;
  hungUpAt: number;
  /** Whether its sidecar ran on untroubled after the hang-up, and so had time to store it. */
  hangUpSeen: boolean;
  /** From when it can have no more effect on the record. */
  endedAt: number;
  /** Whether it was itself refused, and the sent keys of which a "no" has spoken for it. */
  refused: boolean;
  deniedKeys: Set<string>;
}

/** A person has stopped the sending of this attempt and those before it. */
export interface Stop {
  attempt: number;
  askedAt: number;
  /** It binds every send that a later commit than this begins. */
  commit: number;
}

/** What a commit said that a sidecar was about to send. */
export interface Announcement {
  at: number;
  commit: number;
  isUnderManualPause: boolean;
  key: string;
  path: string;
  body: string;
  lease: string;
  /** Whether an earlier send had left the submit in doubt. */
  doubt: boolean;
  reservation: Reservation;
  /** The keys of the order's other submits. */
  sameOrder: string[];
  /** The jobs that the order's records showed as held or charged. `owner` is the submit's key. */
  found: { jobId: string; attempt: number; owner: string }[];
}

export interface Reservation {
  commit: number;
  /** The budgets that were in the store then. */
  budgets: Map<string, Limits>;
  micros: number | null;
  hour: string;
}

export type Waiver =
  | "a resend"
  | "an abandon"
  | "an adoption"
  | "a forgotten key"
  | "a restore that could not list it";

export interface Send {
  number: number;
  process: Process;
  at: number;
  key: string;
  path: string;
  body: string;
  announced: Announcement | undefined;
  /** What Sume or a gateway refused it with, if that reached the sidecar. */
  refusal?: { status: number; foreign: boolean };
  /** Why the promises no longer cover a job that this send made. */
  waiver?: Waiver;
  /** Set if it was allowed to make a second job under its key. A record shows only one of them. */
  isTwin?: boolean;
  /** Set once the store has been put back to a copy that knew nothing of its outcome. */
  lostInRestore?: boolean;
}

export interface Job {
  charge: Charge;
  send: Send;
}

/** What the store has held of an order. A restore puts this back, too. */
export interface Stored {
  record: Submit | null;
  /** When the record last settled or parked, and when it was last rejected or withdrawn. */
  settledAt: number;
  droppedAt: number;
  /** When it was last queued or in doubt. */
  endedAt: number;
  /** The keys of the other submits of its order, if that is matched by content. */
  sameOrder: Set<string>;
  wasParked: boolean;
  /** When the latest hand-over of the open record began. */
  handedOverAt: number | null;
  reservation: Reservation | null;
  /** Whether a sidecar with an events URL has taken it. */
  isOwedEvents: boolean;
  /** The job of each attempt. */
  jobs: Map<number, string>;
  jobsOwedEvents: Map<number, string>;
  /** By attempt: the job that callers were given. */
  toldJobs: Map<number, string>;
  /** The attempts that an operator gave up or sent anew in doubt, or whose key another job holds. */
  unknownAttempts: Set<number>;
  /** The jobs whose receipts said where to read them. */
  locatedJobs: Set<string>;
  stops: Stop[];
  /** The events that are due to the app for the submit itself. */
  events: Set<string>;
}

/** All that is known of one submit. An order has several only if it is matched by content. */
export class History {
  stored: Stored = {
    record: null,
    settledAt: 0,
    droppedAt: 0,
    endedAt: 0,
    sameOrder: new Set(),
    wasParked: false,
    handedOverAt: null,
    reservation: null,
    isOwedEvents: false,
    jobs: new Map(),
    jobsOwedEvents: new Map(),
    toldJobs: new Map(),
    unknownAttempts: new Set(),
    locatedJobs: new Set(),
    stops: [],
    events: new Set(),
  };
  calls: Made[] = [];
  sends: Send[] = [];
  jobs: Job[] = [];
  /** Sends that a commit has announced and that have not left yet. */
  announced = new Map<Process, Announcement>();
  /** The last send since the record was last rejected or withdrawn. */
  lastSend: Send | null = null;
  /** When each job first came into the record. */
  foundAt = new Map<string, number>();
  jobsOfUnknownBody = new Set<string>();
  /** Set once a job may have been made that the sidecar had no way to know of. */
  mayHaveUnbookedJobs = false;
  isInBulkWithdrawal = false;
  isInErasure = false;

  constructor(readonly order: Order) {}

  get record(): Submit | null {
    return this.stored.record;
  }

  get live(): Attempt | undefined {
    return this.stored.record?.live;
  }

  /** A job that Sume does not list can be read only where its receipt said. */
  canRead(scenario: Scenario, jobId: string): boolean {
    return isListed(scenario, jobId) || this.stored.locatedJobs.has(jobId);
  }

  /** A job that was refunded is not a paid job. A failed one that Sume charged for is. */
  get paidJobs(): Job[] {
    return this.jobs.filter(({ charge }) => !charge.refunded);
  }
}

/** Whether the call asks for something to be sent. */
export function isWish({ kind }: Call): boolean {
  return kind === "submit" || kind === "resend" || kind === "release";
}

/** Whether the waiver is a person's word that there is no job, which ends when one is found. */
export function isUntilFound(waiver: Waiver | undefined): boolean {
  return waiver === "a resend" || waiver === "an abandon";
}

/** Whether a restored store has no way to learn of this job, since Sume's list leaves it out. */
export function isBeyondRestore(scenario: Scenario, { charge, send }: Job): boolean {
  return send.lostInRestore === true && !isListed(scenario, charge.jobId);
}
