import type { DetailView } from "../api/answers.ts";
import { describeSubmit } from "./describe.ts";
import { EXIT, type ExitCode } from "./exit.ts";
import { print } from "./output.ts";
import { Remote, type RemoteFlags, submitPath } from "./remote.ts";

export async function show(key: string, flags: RemoteFlags): Promise<ExitCode> {
  const { value, text } = await new Remote(flags).answer(submitPath(key));
  // Bare line ends and tabs can stand only between a receipt's values.
  if (flags.json) print(text.replace(/[\r\n\t]/g, " "));
  else describeSubmit(value as DetailView).forEach(print);
  return EXIT.done;
}
