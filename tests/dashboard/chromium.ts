import fs from "node:fs";
import { delimiter, join } from "node:path";
import { assert } from "../support/assert.ts";

/** Resolves to loopback. Chromium does not trust it, so it sends `Origin` and no `Sec-Fetch-Site`. */
export const PLAIN_HOST = "sidecar.test";

/** As it loads, Playwright looks in /proc for WSL, which Deno allows only with every permission. */
async function importPlaywright() {
  const { existsSync } = fs;
  fs.existsSync = (path) => !String(path).startsWith("/proc/") && existsSync(path);
  try {
    return await import("playwright-core");
  } finally {
    fs.existsSync = existsSync;
  }
}

export async function launch() {
  const executablePath = Deno.env.get("PATH")!.split(delimiter)
    .map((directory) => join(directory, "chromium")).find(fs.existsSync);
  assert(executablePath, "This test needs chromium on PATH: apt-get install chromium");
  const { chromium } = await importPlaywright();
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      `--host-resolver-rules=MAP ${PLAIN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
    ],
  });
}
