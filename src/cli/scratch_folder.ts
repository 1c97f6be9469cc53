/** A private temporary folder, which is removed as the process exits. */
export function scratchFolder(name: string): string {
  const path = Deno.makeTempDirSync({ prefix: `sume-once-${name}-` });
  addEventListener("unload", () => Deno.removeSync(path, { recursive: true }));
  return path;
}
