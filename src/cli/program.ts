import { Command } from "commander";
import manifest from "../../deno.json" with { type: "json" };
import { simulatorCommand } from "../simulator/command.ts";
import { start } from "./start.ts";

export function createProgram(): Command {
  const program = new Command("sume-once")
    .description("A sidecar that makes each paid Sume request happen once.")
    .version(manifest.version);
  program.command("start")
    .description("run the sidecar, with its settings from the environment and .env")
    .action(start);
  program.addCommand(simulatorCommand());
  return program;
}
