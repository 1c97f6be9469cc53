// A retry names its attempt, and a submit that has reached that attempt is never opened again, so
// a command can be repeated after any interruption. Every retry is handed over: nobody is left
// waiting for it, and one that was withdrawn at a deadline would be missed by the next run.
import type { DetailView } from "../api/answers.ts";
import { messageOf } from "../base/errors.ts";
import { readObject } from "../api/read_call.ts";
import { confirm } from "./confirm.ts";
import { ACCOUNT_PAUSE_NOTE, describeSubmit } from "./describe.ts";
import { badInput, CommandError, EXIT, type ExitCode } from "./exit.ts";
import { count, note, report } from "./output.ts";
import { Remote, RemoteError, type RemoteFlags, WAIT } from "./remote.ts";
import { type Item, orRefused, type Outcome, Tally } from "./tally.ts";
import { listenForInterrupt } from "./until_signal.ts";

interface Flags extends RemoteFlags {
  attempt: number;
  code?: string;
  prefix?: string;
  body?: string;
  force?: true;
  yes?: boolean;
}

const AT_ONCE = 32;
const KEYS_SHOWN = 5;
const RELEASES_BACKLOG =
  "If Sume accepts, the account pause ends and every submit that it holds is sent too.";

export function retry(key: string | undefined, flags: Flags): Promise<ExitCode> {
  const { code, prefix, body, force } = flags;
  if (key && !code && prefix === undefined) return retryOne(new Remote(flags), key, flags);
  if (code && !key && !body && !force) return retryAll(new Remote(flags), flags);
  throw badInput(
    "Give either KEY (and perhaps --body or --force) or --code (and perhaps --prefix).",
  );
}

async function retryOne(remote: Remote, key: string, flags: Flags): Promise<ExitCode> {
  const { attempt, force } = flags;
  const body = flags.body === undefined ? undefined : await readBodyFile(flags.body);
  let submit = await remote.find(key);
  const paused = await remote.hasAccountPause();
  const isNew = submit.attempt < attempt;
  // A run that was cut short may have left the attempt stored, but held.
  const isHeld = paused && submit.attempt === attempt && submit.state === "queued";
  if (isNew || isHeld) {
    await confirm(
      flags.yes,
      `${key}: attempt ${submit.attempt} is ${submit.state}${
        submit.job ? `, and its job is ${submit.job.status}` : ""
      }.`,
      `Sending attempt ${attempt} can cost money.`,
      ...paused ? [RELEASES_BACKLOG] : [],
    );
    const fields = JSON.stringify({ key, attempt, force });
    // The body is set in as text, so that its numbers keep their digits.
    await remote.handOver(body ? `${fields.slice(0, -1)},"body":${body}}` : fields);
    submit = await see(remote, key, attempt);
  } else {
    note(`${key} is at attempt ${submit.attempt} already, so nothing was sent.`);
    submit = await remote.find(key, WAIT);
  }
  report(flags.json, submit, ...describeSubmit(submit));
  if (submit.state === "accepted") return EXIT.done;
  return ["queued", "in_doubt"].includes(submit.state) ? EXIT.unavailable : EXIT.failed;
}

async function retryAll(remote: Remote, flags: Flags): Promise<ExitCode> {
  const { attempt, code, prefix } = flags;
  const keys: string[] = [];
  const others = new Map<number, number>();
  for await (const submit of remote.list({ state: "rejected", prefix })) {
    if (submit.error?.code !== code) continue;
    if (submit.attempt === attempt - 1) keys.push(submit.key);
    else others.set(submit.attempt, (others.get(submit.attempt) ?? 0) + 1);
  }
  for (const [at, n] of others) {
    note(`Left out: ${count(n, "submit")} rejected at attempt ${at}; use --attempt ${at + 1}.`);
  }
  const paused = await remote.hasAccountPause();
  if (keys.length === 0) {
    note(`No submit is rejected with ${code} at attempt ${attempt - 1}, so nothing was sent.`);
    if (paused) note(ACCOUNT_PAUSE_NOTE);
    return EXIT.done;
  }
  await confirm(
    flags.yes,
    `Rejected with ${code}: ${count(keys.length, "submit")}.`,
    ...keys.slice(0, KEYS_SHOWN).map((key) => `  ${key}`),
    ...keys.length > KEYS_SHOWN ? ["  …"] : [],
    `Sending attempt ${attempt} of each can cost money.`,
    ...paused ? [RELEASES_BACKLOG] : [],
  );

  const retryKey = async ({ key }: Item): Promise<Outcome> => {
    // The list may be minutes old by now, and a call would reopen an attempt that ended since.
    const live = (await remote.peek(key))!;
    if (live.attempt >= attempt || live.state !== "rejected") {
      return { key, outcome: "known", state: live.state };
    }
    const { state } = await remote.handOver(JSON.stringify({ key, attempt }));
    return { key, outcome: "handed_over", state };
  };
  const tally = new Tally(flags.json);
  // One goes first, so that an account that is still empty spends one key and not all of them.
  while (keys.length > 0 && await remote.hasAccountPause()) {
    const first = await orRefused({ key: keys.shift()! }, retryKey);
    tally.add(first);
    if (first.outcome !== "handed_over") continue;
    const { key, state, error } = await see(remote, first.key, attempt);
    if (!await remote.hasAccountPause()) break;
    throw new CommandError(
      EXIT.failed,
      "account_paused",
      `The account pause still stands: attempt ${attempt} of ${key} is ${state}${
        error ? ` (${error.code})` : ""
      }. Left as they were: ${count(keys.length, "submit")}.`,
    );
  }
  return await tally.run(remote, {
    items: keys.map((key) => ({ key })),
    total: keys.length,
    atOnce: AT_ONCE,
    signal: listenForInterrupt(),
    send: retryKey,
  });
}

/** Waits for a handed-over attempt to settle, and takes it through the account pause. */
async function see(remote: Remote, key: string, attempt: number): Promise<DetailView> {
  if (!await remote.hasAccountPause() || (await remote.find(key)).state !== "queued") {
    return await remote.find(key, WAIT);
  }
  // The pause lets a submit go while a caller waits for it. It stays handed over all the same.
  await remote.call("/submits", { body: JSON.stringify({ key, attempt }), prefer: WAIT })
    .catch((error) => error instanceof RemoteError && error.submit || Promise.reject(error));
  return await remote.find(key);
}

async function readBodyFile(path: string): Promise<string> {
  try {
    return readObject(await Deno.readFile(path)).text;
  } catch (error) {
    throw badInput(`--body cannot be used: ${messageOf(error)}`);
  }
}
