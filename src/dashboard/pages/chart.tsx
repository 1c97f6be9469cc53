import type { JSX } from "hono/jsx/jsx-runtime";
import type { Minute } from "../../app.ts";
import { number, utc } from "../format.ts";

const MINUTE_MS = 60_000;
const MINUTES = 60;
const HEIGHT = 40;
/** One among thousands must still show. */
const LEAST_HEIGHT = 2;

const SERIES = [
  ["submits", "Submits", "busy"],
  ["replays", "Replays", "good"],
  ["rateLimited", "429s", "warn"],
] as const;

/** A bar for each minute. Each series has its own row and scale, as 429s are few beside submits. */
export function Chart({ minutes, now }: { minutes: Minute[]; now: number }): JSX.Element {
  const place = (at: number): number => MINUTES - 1 - Math.floor((now - at) / MINUTE_MS);
  return (
    <div class="card chart">
      {SERIES.map(([field, name, tone]) => {
        const bars = minutes.filter((minute) => minute[field] > 0);
        const total = bars.reduce((sum, minute) => sum + minute[field], 0);
        const peak = Math.max(0, ...bars.map((minute) => minute[field]));
        return (
          <>
            <p>
              <strong>{number(total)}</strong> {name}
            </p>
            <svg
              class={tone}
              role="img"
              aria-label={`${name}: ${total} in the last hour, at most ${peak} in a minute`}
              viewBox={`0 0 ${MINUTES} ${HEIGHT}`}
              preserveAspectRatio="none"
            >
              {bars.map(({ at, [field]: count }) => {
                const height = Math.max(LEAST_HEIGHT, Math.round(count / peak * HEIGHT));
                return (
                  <rect x={place(at)} y={HEIGHT - height} width="0.75" height={height}>
                    <title>{`${number(count)} in the minute from ${utc(at)}`}</title>
                  </rect>
                );
              })}
            </svg>
          </>
        );
      })}
      <p class="axis quiet" aria-hidden="true">
        <span>An hour ago</span>
        <span>Now</span>
      </p>
    </div>
  );
}
