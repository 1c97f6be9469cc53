/** A backlog that has seen no job start for this long sends one more, then ever more rarely. */
const STALL_MS = 5 * 60_000;
/** The share of the running places that is kept waiting in Sume's queue, rounded up. */
const SPARE_SHARE = 1 / 8;
/** A newcomer waits like the rest once so many jobs are queued for each place. Sume takes five. */
const NEWCOMERS_QUEUE = 2;
/**
 * Somewhat more sends are allowed than are under way on average, so that their rate can rise. Less
 * is needed where Sume's answers state its queue, because they show when to rise.
 */
const SLOW_ANSWER_MARGIN = { stated: 1.15, unstated: 1.25 };
/** Slow sends are spaced by this share of their mean gap, since a bunch of them makes a queue. */
const SPACING_SHARE = 0.9;

/** What this process is sending. */
export interface Sends {
  /** The backlog's sends that have had no answer yet. */
  underWay: number;
  /** The same for waiting callers. */
  callersUnderWay: number;
  /** How long ago the backlog last began a send. */
  sinceLastMs: number;
  /** Whether the next send is for a tenant that had nothing waiting. */
  isNewcomerNext: boolean;
}

/** What is known about the work at Sume. */
export interface Load extends Sends {
  /** How many jobs Sume runs at once. */
  places: number;
  /** This store's jobs that are not known to have ended. */
  unfinished: number;
  /** Other programs' unfinished jobs, if Sume has said. */
  others: number;
  /** The length of Sume's queue, if its latest answer said. Free places make it negative. */
  statedQueue: number | null;
  /** This process's jobs that are not known to have started. */
  queued: number;
  /** How long ago one of those last started. */
  stalledMs: number;
  /** The recent rate of this process's accepted sends. */
  sendsPerMs: number;
  /** The mean time that Sume takes to answer one. */
  answerMs: number;
  /** The most unfinished jobs to have, after a recent refusal; otherwise Infinity. */
  ceiling: number;
  /** Whether waiting callers have had so many turns in a row that the backlog is owed one. */
  isOverdue: boolean;
  /** Whether every place is held by a job that is watched, and none of those is about to end. */
  isEveryEndFar: boolean;
}

/**
 * How long the backlog's next send must wait for room at Sume; Infinity if that takes news of a
 * job. The backlog fills the places that are surely free, and keeps a few spare jobs in Sume's
 * queue, so that a place is taken the moment that a job ends.
 *
 * The second rule needs no count to be right. Whatever else fills the places, such as a job that
 * never ends or another program, the backlog sends again whenever one of its own jobs starts.
 */
export function waitForRoomMs(load: Load): number {
  if (load.unfinished + load.underWay >= load.ceiling) return Infinity;
  if (load.isOverdue && load.underWay === 0) return 0;
  // A lone order joins Sume's queue at once, as a waiting caller's submit does.
  if (load.isNewcomerNext && load.queued < NEWCOMERS_QUEUE * load.places) return 0;

  // A send that has had no answer hides its job, which may be running or queued already.
  const unanswered = load.underWay + load.callersUnderWay;
  if (load.others + load.unfinished + unanswered < load.places) return 0;
  // A spare job would only stand in front of whatever live work comes before the next end.
  if (load.isEveryEndFar) return Infinity;
  return load.queued + unanswered < spareJobs(load) ? spacingMs(load) : Infinity;
}

/** How many jobs may be queued or unanswered while no place is known to be free. */
function spareJobs(load: Load): number {
  const usual = load.places * SPARE_SHARE;
  const forStall = Math.floor(Math.log2(1 + load.stalledMs / STALL_MS));
  return Math.ceil(usual + forSlowAnswers(load, Math.ceil(usual))) + forStall;
}

/** The sends that must be under way to keep up their rate, corrected by what Sume last stated. */
function forSlowAnswers({ sendsPerMs, answerMs, statedQueue }: Load, wantedQueue: number): number {
  const usuallyUnderWay = sendsPerMs * answerMs;
  if (statedQueue === null) return usuallyUnderWay * SLOW_ANSWER_MARGIN.unstated;
  const allowed = usuallyUnderWay * SLOW_ANSWER_MARGIN.stated;
  if (statedQueue < 0) return allowed + Math.min(-statedQueue, usuallyUnderWay);
  return Math.max(0, allowed - Math.max(0, statedQueue - wantedQueue));
}

/** Sends are spaced only if they overlap, and Sume has stated that all of its places are taken. */
function spacingMs({ sendsPerMs, answerMs, statedQueue, sinceLastMs }: Load): number {
  if (sendsPerMs * answerMs <= 1 || statedQueue === null || statedQueue < 0) return 0;
  return Math.max(0, SPACING_SHARE / sendsPerMs - sinceLastMs);
}
