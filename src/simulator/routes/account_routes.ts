import { errorReply } from "../error_reply.ts";
import { toMicros, usdText } from "../money.ts";
import { dataReply } from "../reply.ts";
import type { Route, Routes } from "./route.ts";

/** What the balance routes show for a balance that never runs out. */
const ENDLESS_USD = 1_000_000;

// Beyond the balances, Sume names these routes but not their answers, which are therefore assumed.
export const ACCOUNT_ROUTES: Routes = {
  "GET /v1/balance": balanceRoute("main", (usd) => ({
    balance: { available_usd: usdText(usd), state: usd > 0 ? "funded" : "empty" },
  })),
  "GET /v1/open/balance": balanceRoute("open", (usd) => ({
    balance: usd,
    balance_usd_micros: toMicros(usd),
  })),
  "POST /v1/generation/admission-preview": ({ settings, wallet, jobs }, { apiKey }) =>
    dataReply({ admitted: !wallet.refusal(apiKey, settings.priceUsd) && !jobs.isFull }),
  "POST /v1/workspaces/select": (_workspace, { fields }) =>
    dataReply({ workspace: { id: fields.workspace_id ?? "workspace_1" } }),
  "POST /v1/webhooks/test-deliveries": (workspace) => dataReply({ id: workspace.newId("test") }),
  "POST /v1/webhooks/signing-secret/rotate": (workspace) => {
    const { settings } = workspace;
    const secret = workspace.newId("secret");
    settings.webhookSecrets = [secret, settings.webhookSecrets[0]];
    return dataReply({ signing_secret: secret });
  },
};

function balanceRoute(
  name: "main" | "open",
  view: (usd: number) => Record<string, unknown>,
): Route {
  return ({ settings: { balanceRoutes, balanceUsd } }) =>
    balanceRoutes === "both" || balanceRoutes === name
      ? dataReply(view(balanceUsd ?? ENDLESS_USD))
      : errorReply("insufficient_scope");
}
