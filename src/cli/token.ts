import type { NewToken, TokenList, TokenView } from "../api/rest/token_routes.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { note, report } from "./output.ts";
import { Remote, type RemoteFlags } from "./remote.ts";

interface CreateFlags extends RemoteFlags {
  role: string;
  tenant?: string;
}

/** Prints the secret alone on stdout, so that a script can keep it. */
export async function createToken(name: string, flags: CreateFlags): Promise<ExitCode> {
  const body = JSON.stringify({ name, role: flags.role, tenant: flags.tenant });
  const made = await new Remote(flags).call<NewToken>("/tokens", { body });
  report(flags.json, made, made.token);
  note(`Made token ${made.id}. Keep it now: it is not shown again.`);
  return EXIT.done;
}

export async function listTokens(flags: RemoteFlags): Promise<ExitCode> {
  const { tokens } = await new Remote(flags).call<TokenList>("/tokens");
  for (const token of tokens) report(flags.json, token, describe(token));
  if (tokens.length === 0) note("There are no tokens.");
  return EXIT.done;
}

export async function revokeToken(id: string, flags: RemoteFlags): Promise<ExitCode> {
  const path = `/tokens/${encodeURIComponent(id)}`;
  const token = await new Remote(flags).call<TokenView>(path, { method: "DELETE" });
  report(flags.json, token, `Revoked ${describe(token)}`);
  return EXIT.done;
}

function describe({ id, role, created_at: createdAt, name, tenant }: TokenView): string {
  const reach = tenant === null ? "every tenant" : `tenant ${tenant}`;
  return `${id}  ${role.padEnd("submit".length)}  ${createdAt}  ${name} (${reach})`;
}
