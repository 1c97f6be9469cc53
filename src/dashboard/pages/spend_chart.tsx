import type { JSX } from "hono/jsx/jsx-runtime";
import { chargedIn } from "../../model/sums.ts";
import type { ReportRow } from "../../model/spend_report.ts";
import { dollars } from "../format.ts";

const HEIGHT = 100;

/** A bar for each day, with what is held on top of what is charged. */
export function SpendChart({ days, rows }: { days: string[]; rows: ReportRow[] }): JSX.Element {
  const peak = Math.max(0, ...rows.map(({ sums }) => sums.used));
  const scale = HEIGHT / (peak || 1);
  return (
    <div class="card padded days">
      <p class="heading quiet">
        <span>Highest day: {dollars(peak)}</span>
        <span class="links">
          <span class="dot good">Charged</span> <span class="dot busy">Held</span>
        </span>
      </p>
      <svg
        role="img"
        aria-label="Spend on each day. The table By day has the same figures."
        viewBox={`0 0 ${days.length} ${HEIGHT}`}
        preserveAspectRatio="none"
      >
        {rows.map(({ day, sums }) => {
          const { used, held } = sums;
          const bar = { x: days.indexOf(day) + 0.1, width: 0.8 };
          const charged = chargedIn(sums);
          return (
            <g key={day}>
              <title>{`${day}: ${dollars(charged)} charged, ${dollars(held)} held`}</title>
              <rect {...bar} class="busy" y={HEIGHT - used * scale} height={held * scale} />
              <rect {...bar} class="good" y={HEIGHT - charged * scale} height={charged * scale} />
            </g>
          );
        })}
      </svg>
      <p class="heading quiet" aria-hidden="true">
        <span>{days[0]}</span>
        <span>{days.at(-1)}</span>
      </p>
    </div>
  );
}
