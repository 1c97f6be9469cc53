import { StartError } from "./src/base/errors.ts";

try {
  // The server runs for months beside every app, so it loads none of the other commands.
  if (Deno.args.join(" ") === "start") await (await import("./src/cli/start.ts")).start();
  else {
    const { createProgram } = await import("./src/cli/program.ts");
    await createProgram().parseAsync(Deno.args, { from: "user" });
  }
} catch (error) {
  if (!(error instanceof StartError)) throw error;
  console.error(error.message);
  Deno.exit(1);
}
