import { Command, InvalidArgumentError } from "commander";

const DEFAULT_PORT = 7865;

interface Flags {
  port: number;
  set?: Record<string, unknown>;
}

/** The simulator itself is loaded only when this command runs. */
export function simulatorCommand(): Command {
  return new Command("simulator")
    .description("run a simulated Sume on loopback, to test apps against")
    .option("--port <port>", "the port to listen on, or 0 for any", parsePort, DEFAULT_PORT)
    .option("--set <json>", `settings, such as '{"balanceUsd": 2}'; repeatable`, addSettings)
    .action(async ({ port, set }: Flags, command: Command): Promise<void> => {
      const { CONTROL_PATH } = await import("./control_api.ts");
      const { startSimulator } = await import("./server.ts");
      const { url } = await startSimulator({ ...set, port }).catch((error: Error) =>
        command.error(`Cannot start the simulator: ${error.message}`)
      );
      console.log(`Simulated Sume listening on ${url}\nLedger: ${url}${CONTROL_PATH}/ledger`);
    });
}

function parsePort(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError("Give a number from 0 to 65535.");
}

function addSettings(text: string, earlier: Flags["set"]): Flags["set"] {
  try {
    return { ...earlier, ...JSON.parse(text) };
  } catch {
    throw new InvalidArgumentError("Give a JSON object.");
  }
}
