// @ts-types="@types/cli-progress"
import { Format, Presets, SingleBar } from "cli-progress";

/**
 * A bar on stderr, drawn only if that is a terminal and `total` is above 0, and wiped when it is
 * disposed of. An update may give a `detail`, which is all that shows if `total` is Infinity.
 */
export function startProgress(label: string, total: number): SingleBar & Disposable {
  const share = total < Infinity ? " {bar} {percentage}%  {eta_formatted} left" : "";
  const bar = new SingleBar({
    format: `${label}${share}  {detail}`,
    // Until something has been done, the library gives a word in place of the seconds.
    formatTime: (seconds, ...rest) =>
      Number.isFinite(seconds) ? Format.TimeFormat(seconds, ...rest) : "?",
    barsize: 12,
    etaBuffer: 500,
    clearOnComplete: true,
    // Otherwise it turns the terminal's own wrapping off, which a kill would leave that way.
    linewrap: true,
  }, Presets.shades_classic);
  if (total > 0) bar.start(total, 0, { detail: "" });
  return Object.assign(bar, { [Symbol.dispose]: () => bar.stop() });
}
