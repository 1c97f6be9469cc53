import { join } from "node:path";
import { PROJECT, runProgram } from "../rig/programs.ts";

/** Release 0.1.0, the one that writes store format 1. */
export const FIRST_RELEASE = "de3d66c";
/** Release 0.2.0, the one that writes store format 2. */
export const SECOND_RELEASE = "24ec88b";

/** Unpacks the project as it was at a commit inside `parent`, and returns where it is. */
export async function unpackCommit(parent: string, commit: string): Promise<string> {
  const folder = join(parent, "earlier");
  const archive = `${folder}.tar`;
  await Deno.mkdir(folder);
  const args = ["archive", "--output", archive, "--end-of-options", commit];
  await runProgram("git", { args, cwd: PROJECT });
  await runProgram("tar", { args: ["-xf", archive], cwd: folder });
  await runProgram(Deno.execPath(), { args: ["install", "--frozen", "--quiet"], cwd: folder });
  return folder;
}
