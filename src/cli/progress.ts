// @ts-types="@types/cli-progress"
import { Presets, SingleBar } from "cli-progress";

/** A bar on stderr, drawn only if that is a terminal, and wiped when it is disposed of. */
export function startProgress(label: string, total: number): SingleBar & Disposable {
  const bar = new SingleBar({
    format: `${label} {bar} {percentage}%  {eta_formatted} left`,
    barsize: 30,
    etaBuffer: 2000,
    clearOnComplete: true,
    // Otherwise it turns the terminal's own wrapping off, which a kill would leave that way.
    linewrap: true,
  }, Presets.shades_classic);
  if (total > 0) bar.start(total, 0);
  return Object.assign(bar, { [Symbol.dispose]: () => bar.stop() });
}
