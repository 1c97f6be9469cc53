/**
 * How many more files or sockets this process can open, counting no further than `enough`.
 * Deno shows the limit only to a program that has every permission, so this finds it by trying.
 */
export function freeDescriptors(enough: number): number {
  if (Deno.build.os === "windows") return enough;
  const opened: Deno.FsFile[] = [];
  try {
    while (opened.length < enough) opened.push(Deno.openSync("/dev/null"));
    return enough;
  } catch (error) {
    // Any other error, such as a missing permission, says nothing about the limit.
    return ["EMFILE", "ENFILE"].includes((error as NodeJS.ErrnoException).code ?? "")
      ? opened.length
      : enough;
  } finally {
    for (const file of opened) file.close();
  }
}
