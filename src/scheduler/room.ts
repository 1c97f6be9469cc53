/** A backlog that has seen no job start for this long sends one more, then ever more rarely. */
const STALL_MS = 5 * 60_000;
/** The share of the running places that is kept waiting in Sume's queue, rounded up. */
const SPARE_SHARE = 1 / 8;
/** Answers vary in length, so somewhat more sends are allowed than are under way on average. */
const SLOW_ANSWER_MARGIN = 1.25;

/** What is known about the work at Sume. */
export interface Load {
  /** How many jobs Sume runs at once. */
  places: number;
  /** This store's jobs that are not known to have ended. */
  unfinished: number;
  /** Other programs' unfinished jobs, if Sume has said. */
  others: number;
  /** The length of Sume's queue, if its latest answer said. */
  statedQueue: number;
  /** This process's jobs that are not known to have started. */
  queued: number;
  /** How long ago one of those last started. */
  stalledMs: number;
  /** How many sends are under way on average, given how fast they go and how slow answers are. */
  usuallyUnderWay: number;
  /** The most unfinished jobs to have, after a recent refusal; otherwise Infinity. */
  ceiling: number;
  /** Whether waiting callers have had so many turns in a row that the backlog is owed one. */
  isOverdue: boolean;
  /** Whether the next send is a tenant's first, which need not wait for a batch's job to start. */
  isNewcomerNext: boolean;
}

/**
 * How many of the backlog's sends may be under way now. It fills the places that are surely free,
 * and keeps a few jobs in Sume's queue, so that a place is taken the moment that a job ends.
 *
 * The second rule needs no count to be right. Whatever else fills the places, such as a job that
 * never ends or another program, the backlog sends again whenever one of its own jobs starts.
 */
export function roomAtSume(load: Load): number {
  const freePlaces = load.places - load.others - load.unfinished;
  const usualSpare = load.places * SPARE_SHARE;
  // A send that is slow to answer hides its job, which may be running or queued already.
  const excessQueue = Math.max(0, load.statedQueue - Math.ceil(usualSpare));
  const forSlowAnswers = Math.max(0, load.usuallyUnderWay * SLOW_ANSWER_MARGIN - excessQueue);
  const spare = Math.ceil(usualSpare + forSlowAnswers);
  const forStall = Math.floor(Math.log2(1 + load.stalledMs / STALL_MS));
  const freeInQueue = spare + forStall + (load.isNewcomerNext ? 1 : 0) - load.queued;
  const wanted = Math.max(freePlaces, freeInQueue, load.isOverdue ? 1 : 0);
  return Math.min(wanted, load.ceiling - load.unfinished);
}
