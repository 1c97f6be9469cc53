// A retry names its attempt, so a command can be repeated after any interruption.
import type { DetailView, DryRunView } from "../api/answers.ts";
import { readObject } from "../model/read_object.ts";
import { messageOf } from "../base/errors.ts";
import { BulkCommand, type BulkFlags, NO_MATCH } from "./bulk.ts";
import { confirm } from "./confirm.ts";
import { describePause, describePrice, describeState, describeSubmit } from "./describe.ts";
import { badInput, CommandError, EXIT, type ExitCode } from "./exit.ts";
import { filtersOf } from "./filters.ts";
import { count, describeCounts, note, report } from "./output.ts";
import { Remote, RemoteError, WAIT } from "./remote.ts";

interface Flags extends BulkFlags {
  attempt: number;
  code?: string;
  body?: string;
  force?: true;
  reopen?: true;
}

const RELEASES_BACKLOG =
  "If Sume accepts, the account pause ends and every submit that it holds is sent too.";

export function retry(keys: string[], flags: Flags): Promise<ExitCode> {
  const isOne = keys.length === 1 && Object.keys(filtersOf(flags)).length === 0;
  if (isOne) return retryOne(new Remote(flags), keys[0], flags);
  if (flags.body || flags.force) throw badInput("--body and --force take one key, and no filter.");
  return retryMany(keys, flags);
}

async function retryMany(keys: string[], flags: Flags): Promise<ExitCode> {
  const { attempt } = flags;
  const command = new BulkCommand("retry", keys, flags);
  const preview = await command.preview();
  const { matched, changed, counts, price_usd = "0", unpriced = 0 } = preview;
  for (const [at, n] of Object.entries(preview.other_attempts ?? {})) {
    const how = flags.code ? "rejected" : "that failed";
    note(
      `Left out: ${count(n, "submit")} ${how} at attempt ${at}; use --attempt ${Number(at) + 1}.`,
    );
  }
  if (counts.stopped) {
    note(
      `Left out: ${
        count(counts.stopped, "submit")
      } that someone abandoned, withdrew or canceled; add --reopen.`,
    );
  }
  if (changed === 0) {
    if (flags.dryRun) report(flags.json, preview);
    note(matched === 0 ? NO_MATCH : `Nothing is to be retried: ${describeCounts(counts)}.`);
    (await new Remote(flags).pausesIfShown()).map(describePause).forEach(note);
    return counts.refused ? EXIT.failed : EXIT.done;
  }
  const agreed = await command.agree(
    preview,
    `Attempt ${attempt} would be sent for ${count(changed, "submit")}. ` +
      describePrice(changed, price_usd, unpriced),
    ...preview.account_paused ? [RELEASES_BACKLOG] : [],
  );
  if (!agreed) return EXIT.done;
  const answer = await command.run("Retrying");
  return answer.counts.refused || answer.account_paused ? EXIT.failed : EXIT.done;
}

async function retryOne(remote: Remote, key: string, flags: Flags): Promise<ExitCode> {
  const { attempt, force } = flags;
  const body = flags.body === undefined ? undefined : await readBodyFile(flags.body);
  const envelope = (dry_run?: true): string => {
    const fields = JSON.stringify({ key, attempt, force, dry_run });
    // The body is set in as text, so that its numbers keep their digits.
    return body ? `${fields.slice(0, -1)},"body":${body}}` : fields;
  };
  const price = (): Promise<DryRunView> => remote.call("/submits", { body: envelope(true) });
  let submit = await remote.find(key);
  const paused = await hasAccountPause(remote);
  // A run that was cut short may have left the attempt stored, but held.
  const isHeld = paused && submit.attempt === attempt && submit.state === "queued";
  if (submit.attempt >= attempt && !isHeld) {
    note(`${key} is at attempt ${submit.attempt} already, so nothing was sent.`);
    if (flags.dryRun) return EXIT.done;
    submit = await remote.find(key, WAIT);
  } else {
    if (flags.dryRun || !flags.yes) {
      const preview = await price();
      const { error, price_usd: usd } = preview;
      if (error && !error.retryable) throw new CommandError(EXIT.failed, error.code, error.message);
      const plan = [
        describeState(submit),
        `Attempt ${attempt} would be sent. ${describePrice(1, usd ?? "", usd && !isHeld ? 0 : 1)}`,
        ...paused ? [RELEASES_BACKLOG] : [],
      ];
      if (flags.dryRun) return (report(flags.json, preview, ...plan), EXIT.done);
      await confirm(false, ...plan);
    }
    // It is handed over, since one that was withdrawn at a deadline would be missed by the next run.
    await remote.handOver(envelope());
    submit = await see(remote, key, attempt);
  }
  report(flags.json, submit, ...describeSubmit(submit));
  if (submit.state === "accepted") return EXIT.done;
  return ["queued", "in_doubt"].includes(submit.state) ? EXIT.unavailable : EXIT.failed;
}

async function hasAccountPause(remote: Remote): Promise<boolean> {
  return (await remote.pausesIfShown()).some(({ scope }) => scope === "account");
}

/** Waits for a handed-over attempt to settle, and takes it through the account pause. */
async function see(remote: Remote, key: string, attempt: number): Promise<DetailView> {
  if (!await hasAccountPause(remote) || (await remote.find(key)).state !== "queued") {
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
