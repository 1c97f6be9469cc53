const KiB = 1024;
const MiB = 1024 * KiB;

/** The limits that users can meet. docs/settings.md lists them. */
export const LIMITS = {
  bodyBytes: 32 * MiB,
  /** A receipt echoes its request, perhaps with longer escapes. */
  answerBytes: 96 * MiB,
  webhookBytes: 1 * MiB,
  /** A body up to this size is too small to count against the two budgets below. */
  smallBodyBytes: 64 * KiB,
  /** Bodies held for callers. Past it, a call is refused. */
  intakeBytes: 128 * MiB,
  /** Bodies being sent to Sume. Past it, a send waits. */
  sendingBytes: 64 * MiB,
  jsonDepth: 64,
  idChars: 1024,
  keyChars: 255,
  pathChars: 2048,
  forwardedHeaderChars: 4096,
  bodySilenceMs: 30_000,
  queuedSubmits: 1_000_000,
  attemptsKept: 100,
  waitSeconds: 300,
  keysInOneWait: 100,
  pageSize: 100,
  webhookAgeSeconds: 600,
} as const;
