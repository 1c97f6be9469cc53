import { Command, InvalidArgumentError, Option } from "commander";
import manifest from "../../deno.json" with { type: "json" };
import { TOKEN_ROLES } from "../model/permissions.ts";
import { simulatorCommand } from "../simulator/command.ts";
import { CommandError, EXIT, type ExitCode } from "./exit.ts";
import { parseName } from "./filters.ts";
import { integer } from "./flags.ts";
import { addMoneyCommands } from "./money_commands.ts";
import { note, report } from "./output.ts";
import { addSubmitCommands } from "./submit_commands.ts";

const EXIT_CODES = `
Exit codes:
  ${EXIT.done}    done
  ${EXIT.failed}    refused or failed, wholly or in part
  ${EXIT.badInput}    bad arguments or a bad file; nothing was sent
  ${EXIT.unavailable}    no sidecar, or no outcome yet; the same command is safe to run again
  ${EXIT.unconfirmed}    not confirmed; nothing was sent
  ${EXIT.interrupted}  interrupted; the same command is safe to run again`;

const JSON_FLAG = ["--json", "print JSON, one object on each line"] as const;

/** Each command is loaded only when it runs, so that a health check stays light. */
export function createProgram(): Command {
  const program = new Command("sume-once")
    .description("A sidecar that makes each paid Sume request happen once.")
    .version(manifest.version)
    .addHelpText("after", EXIT_CODES)
    .configureOutput({ outputError: (text) => text.trimEnd().split("\n").forEach(note) })
    .exitOverride(({ code, exitCode }) =>
      Deno.exit(exitCode === 0 || code === "commander.error" ? exitCode : EXIT.badInput)
    );
  const remote = (name: string, description: string, parent = program): Command =>
    parent.command(name).description(description)
      .option("--url <url>", "the sidecar (default: from ONCE_HOST and ONCE_PORT)", parseUrl)
      .option(...JSON_FLAG);

  program.command("start")
    .description("run the sidecar, set up by the environment and .env")
    .action(async () => (await import("./start.ts")).start());

  program.command("demo")
    .description("try a sidecar on a simulated Sume, with no account")
    .option("--port <port>", "the port to listen on, or 0 for any", integer(0, 65_535), 7863)
    .action((flags) => run(flags, import("./demo.ts").then((m) => m.demo(flags))));

  program.addCommand(simulatorCommand().copyInheritedSettings(program));

  addSubmitCommands(program, { remote, run });
  addMoneyCommands(program, { remote, run });

  const token = program.command("token").description("make, list and revoke tokens");
  remote("create", "make a token, and print it this once", token)
    .argument("<name>", "what it is for")
    .addOption(
      new Option("--role <role>", "what it may do").choices(TOKEN_ROLES).makeOptionMandatory(),
    )
    .option("--tenant <tenant>", "it acts as this tenant, and sees nothing of another's", parseName)
    .action((name, flags) =>
      run(flags, import("./token.ts").then((m) => m.createToken(name, flags)))
    );
  remote("list", "list the tokens", token)
    .action((flags) => run(flags, import("./token.ts").then((m) => m.listTokens(flags))));
  remote("revoke", "revoke a token", token)
    .argument("<id>", "the token's id")
    .action((id, flags) => run(flags, import("./token.ts").then((m) => m.revokeToken(id, flags))));

  remote("health", "exit with 0 if the sidecar is ready, else with 1")
    .action((flags) => run(flags, import("./health.ts").then((m) => m.health(flags))));

  program.command("backup")
    .description("copy the store to a new file, even while serving")
    .argument("<file>", "the file to create")
    .option("--kv <path>", "the store (default: ONCE_KV)")
    .option(...JSON_FLAG)
    .action((file, flags) => run(flags, import("./backup.ts").then((m) => m.backup(file, flags))));

  program.command("compact")
    .description("rewrite a stopped store, so that dropped bytes are gone and the file shrinks")
    .option("--kv <path>", "the store (default: ONCE_KV)")
    .option(...JSON_FLAG)
    .action((flags) => run(flags, import("./compact.ts").then((m) => m.compact(flags))));

  program.command("move")
    .description("move a stopped store from its file to an empty shared store")
    .argument("<url>", "the Deno KV server, whose token must be in DENO_KV_ACCESS_TOKEN")
    .option("--kv <path>", "the store (default: ONCE_KV)")
    .option(...JSON_FLAG)
    .action((url, flags) => run(flags, import("./move.ts").then((m) => m.move(url, flags))));

  return program;
}

/** The one place where a command ends. */
async function run({ json }: { json?: boolean }, command: Promise<ExitCode>): Promise<never> {
  Deno.exit(
    await command.catch((error) => {
      if (!(error instanceof CommandError)) throw error;
      const { code, message, exitCode } = error;
      note(message);
      report(json, { error: { code, message } });
      return exitCode;
    }),
  );
}

function parseUrl(text: string): string {
  if (/^https?:\/\/[^?#@]+$/.test(text) && URL.canParse(text)) return text.replace(/\/+$/, "");
  throw new InvalidArgumentError("Give a URL such as http://127.0.0.1:7863.");
}
