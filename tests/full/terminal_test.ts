// Needs `script` from util-linux, which gives a command a terminal.
import { COMMAND } from "../cli/run_cli.ts";
import { SUBMIT, writeSheet } from "../cli/sheets.ts";
import { assert, type Sidecar, startRig, until } from "../support/mod.ts";

/** Runs a command at a terminal, and types `keys` at its question. */
async function atTerminal(sidecar: Sidecar, line: string, keys: string) {
  const command = `exec ${
    COMMAND.map((word) => `'${word}'`).join(" ")
  } ${line} --url ${sidecar.url}`;
  await using child = new Deno.Command("script", {
    args: ["--quiet", "--return", "--command", command, "/dev/null"],
    cwd: sidecar.directory,
    env: { SHELL: "/bin/sh" },
    stdin: "piped",
    stdout: "piped",
    signal: AbortSignal.timeout(60_000),
  }).spawn();
  let screen = "";
  const shown = child.stdout.pipeThrough(new TextDecoderStream())
    .pipeTo(new WritableStream({ write: (text) => void (screen += text) }));
  await until(() => screen.includes("Go ahead?"));
  await child.stdin.getWriter().write(new TextEncoder().encode(keys));
  await shown;
  return { code: (await child.status).code, screen };
}

Deno.test("at a terminal, submit gives the price and asks, and then shows its progress", async () => {
  await using rig = await startRig({ sume: { priceUsd: 0.25, jobMs: 1500 } });
  const { sume, sidecar } = rig;
  writeSheet(sidecar, "Order,Customer,Prompt\n1,acme,A kite\n2,acme,A boat\n");
  const [no, interrupted] = [
    await atTerminal(sidecar, SUBMIT, "\n"),
    await atTerminal(sidecar, SUBMIT, "\x03"),
  ];
  assert.match(no.screen, /2 to send\. That costs about \$0\.50\./);
  assert.deepEqual([no.code, interrupted.code, sume.sends({ paid: true })], [4, 130, []]);

  const { code, screen } = await atTerminal(sidecar, `${SUBMIT} --wait`, "y\n");
  assert.match(screen, /Waiting .*% .* left +\$0\.00 +.*2 running/);
  assert.deepEqual([code, sume.charges().length], [0, 2]);
});
