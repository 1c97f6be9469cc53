import { describePause } from "./describe.ts";
import { CommandError, EXIT, type ExitCode } from "./exit.ts";
import { note, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

const TIMEOUT_MS = 4000;

/** Every failure is exit code 1, because Docker gives a health check no other. */
export async function health(flags: RemoteFlags): Promise<ExitCode> {
  const remote = new Remote(flags);
  const unhealthy = ({ code, message }: CommandError): never => {
    throw new CommandError(EXIT.failed, code, message);
  };
  const [{ status }, pauses] = await Promise.all([
    remote.call<{ status?: string }>("/readyz", { timeoutMs: TIMEOUT_MS }).catch(unhealthy),
    // Pauses need the token, and a restart would cure none of them, so they never fail the check.
    remote.pauses(TIMEOUT_MS).catch(() => null),
  ]);
  if (status !== "ready") {
    throw new CommandError(EXIT.failed, "sidecar_unreachable", `${remote.url} is not sume-once.`);
  }
  report(
    flags.json,
    { status, pauses },
    `ready at ${remote.url}`,
    ...pauses?.map(describePause) ?? [],
  );
  if (!pauses) note("Its pauses could not be read. Check ONCE_TOKEN.");
  return EXIT.done;
}
