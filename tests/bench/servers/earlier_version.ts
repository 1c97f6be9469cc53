import { join } from "node:path";
import { PROJECT, runProgram } from "../rig/programs.ts";
import type { Rig } from "../rig/rig.ts";

/** Unpacks the project as it was at a commit into the rig's folder, and returns where it is. */
export async function unpackCommit(rig: Rig, commit: string): Promise<string> {
  const folder = join(rig.folder, "earlier");
  const archive = `${folder}.tar`;
  await Deno.mkdir(folder);
  const args = ["archive", "--output", archive, "--end-of-options", commit];
  await runProgram("git", { args, cwd: PROJECT });
  await runProgram("tar", { args: ["-xf", archive], cwd: folder });
  await runProgram(Deno.execPath(), { args: ["install", "--frozen", "--quiet"], cwd: folder });
  return folder;
}
