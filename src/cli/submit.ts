import type { DetailView } from "../api/answers.ts";
import { LIMITS } from "../base/limits.ts";
import { checkFile, type FileFlags } from "./input/check_file.ts";
import type { Entry } from "./input/checked_file.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { count, note } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";
import { type Outcome, Tally } from "./tally.ts";
import { listenForInterrupt } from "./until_signal.ts";

interface Flags extends RemoteFlags, FileFlags {
  check?: boolean;
  resubmitRejected?: boolean;
  resubmitWithdrawn?: boolean;
}

const AT_ONCE = 64;

export async function submit(file: string, flags: Flags): Promise<ExitCode> {
  const remote = new Remote(flags);
  const signal = listenForInterrupt();
  using batch = await checkFile(file, flags, signal);
  const repeats = batch.repeats > 0
    ? `, and ${count(batch.repeats, `repeated ${batch.unit}`)}`
    : "";
  note(`Checked: ${count(batch.size, "submit")}${repeats}.`);
  if (flags.check) return EXIT.done;

  return await new Tally(flags.json, batch.unit).run(remote, {
    items: batch.entries(),
    total: batch.size,
    // Long lines go a few at a time, to stay within the sidecar's memory for bodies.
    atOnce: Math.min(AT_ONCE, Math.ceil(LIMITS.bodyBytes / batch.longestBytes)),
    signal,
    send: (line) => sendLine(remote, line, flags),
  });
}

async function sendLine(remote: Remote, line: Entry, flags: Flags): Promise<Outcome> {
  const { key, attempt, bytes } = line;
  const live = await remote.peek(key);
  const message = live && live.attempt >= attempt && whyLeftAlone(live, flags);
  if (message) {
    const { state } = live;
    return { key, outcome: "left_alone", state, error: { code: `submit_${state}`, message } };
  }
  // A line that the sidecar knows goes too, so that an edit of it is refused and not passed over.
  const { state, replayed } = await remote.handOver(bytes);
  return { key, outcome: replayed ? "known" : "handed_over", state };
}

/** A call would start these submits again, and a second run must not undo a person's decision. */
function whyLeftAlone({ state, error, next_attempt }: DetailView, flags: Flags): string | null {
  if (state === "parked") return "is parked. Use resolve.";
  if (state === "withdrawn" && !flags.resubmitWithdrawn) {
    return "was withdrawn. Add --resubmit-withdrawn to send it again.";
  }
  if (state !== "rejected" || flags.resubmitRejected) return null;
  return `was rejected with ${error?.code}. ${
    next_attempt ? `Use retry with --attempt ${next_attempt}` : "Add --resubmit-rejected"
  } to send it again.`;
}
