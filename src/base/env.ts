// Settings reach the sidecar through shells, `.env` files, Compose, systemd and templates, and each
// expands different things. A value that one of them left unexpanded, or cut short, must not be used.
import { parseEnv } from "node:util";
import { messageOf, StartError } from "./errors.ts";
import { toText } from "./text.ts";

const VARIABLE = "holds a variable or a placeholder that nothing has filled in";

/** What gives a value away as not meant literally, and how to say so. */
const NOT_LITERAL: [RegExp, string][] = [
  [/^~([\w.-]*[/\\]|$)/, "begins with ~, which only a shell expands. Write the full path"],
  [/\$\{.*\}|\$\(.*\)|\{\{.*\}\}|^<[\w -]+>$/, `${VARIABLE}. Write the value itself`],
  [
    /(^|[/\\])(\$[A-Z][A-Z0-9_]*|%[A-Z][A-Z_]{2,}%)([/\\:.]|$)/,
    `${VARIABLE}. Write the value itself`,
  ],
  [/^(undefined|null|None)$/, "is what a program writes for a missing value. Set it or unset it"],
  [/^(".*"|'.*')$/, "has quotes around it, which were passed on as part of it. Remove them"],
];

/** Why a setting's value was plainly not meant as it stands, if so. It follows the name in a sentence. */
export function whyNotLiteral(value: string): string | undefined {
  return NOT_LITERAL.find(([sign]) => sign.test(value))?.[1];
}

/**
 * The variables of `./.env`. A folder of that name, such as a Python environment, holds none.
 * `matters` says which names will be used, and so must have been read whole.
 */
export function readEnvFile(matters: (name: string) => boolean): NodeJS.Dict<string> {
  let bytes: Uint8Array;
  try {
    if (Deno.statSync(".env").isDirectory) return {};
    bytes = Deno.readFileSync(".env");
  } catch (error) {
    if (error instanceof Deno.errors.NotFound) return {};
    throw new StartError(`.env cannot be read (${messageOf(error)}). Fix it or remove it.`);
  }
  const text = toText(bytes);
  if (text === null) throw new StartError(".env is not UTF-8. Save it again as UTF-8.");
  for (
    const [, name] of text.matchAll(
      /^[ \t]*(?:export +)?(\w+)[ \t]*=(?:[ \t]*[^\s"'`#](?:[^\n#]*[^\s#])?)?#/gm,
    )
  ) {
    if (!matters(name)) continue;
    throw new StartError(
      `${name} in .env holds a #, which would cut it short. Put the value in quotes, or put a ` +
        "space before a comment.",
    );
  }
  return parseEnv(text);
}
