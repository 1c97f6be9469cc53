const KiB = 1024;
const MiB = 1024 * KiB;

/** The limits that users can meet. docs/settings.md lists them. */
export const LIMITS = {
  bodyBytes: 32 * MiB,
  /** A body of the greatest size, with room for the envelope around it. */
  envelopeBytes: 32 * MiB + 64 * KiB,
  /** A receipt echoes its request, perhaps with longer escapes. */
  answerBytes: 96 * MiB,
  webhookBytes: 1 * MiB,
  /** A body up to this size is read, stored and sent in one piece. */
  smallBodyBytes: 64 * KiB,
  /** A body up to this size costs less than its connection, and counts against no limit below. */
  uncountedBytes: 4 * KiB,
  /** Callers' bodies not yet stored or relayed, each with several copies. Past it, a call is refused. */
  bodyMemoryBytes: 68 * MiB,
  /** Bodies being sent to Sume. Past it, a send waits. */
  sendingBytes: 64 * MiB,
  /** A caller's body up to this size waits for room in the intake, and a larger one is refused. */
  waitingBodyBytes: 128 * KiB,
  /** Such bodies, while they arrive and wait, with one copy each. Past it, a call is refused. */
  arrivingBytes: 32 * MiB,
  /** How many of Sume's answers over each size are read at once. The others wait. */
  answersAtOnce: [{ overBytes: 64 * KiB, count: 32 }, { overBytes: 1 * MiB, count: 2 }],
  /** Answers that callers have yet to read. Past it, the slow ones are cut off. */
  unreadBytes: 64 * MiB,
  /** Callers' connections to the main port, and to the webhook port, if descriptors allow. */
  connections: 10_000,
  webhookConnections: 1000,
  jsonDepth: 64,
  /** Parsed, a value takes fifty times the two bytes that it can be written in. */
  jsonValues: 1_000_000,
  idChars: 1024,
  keyChars: 255,
  pathChars: 2048,
  forwardedHeaderChars: 4096,
  bodySilenceMs: 30_000,
  queuedSubmits: 1_000_000,
  /** A record that fills its 64 KiB value takes fewer, as model/record_size.ts decides. */
  attemptsKept: 50,
  waitSeconds: 300,
  linesInOneCall: 1000,
  keysInOneWait: 100,
  pageSize: 100,
  tokens: 10_000,
  webhookAgeSeconds: 600,
} as const;
