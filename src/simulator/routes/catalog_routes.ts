import { unescape } from "node:querystring";
import { estimateOf, modelView, routeOf } from "../catalog.ts";
import { errorReply } from "../error_reply.ts";
import { isObject } from "../exact_json.ts";
import { priceView } from "../money.ts";
import { dataReply } from "../reply.ts";
import type { Routes } from "./route.ts";

const CATALOG = "/v1/open/catalog";

export const ESTIMATE_PATH = "/v1/open/estimate";

export const CATALOG_ROUTES: Routes = {
  [`GET ${CATALOG}`]: ({ catalog }) =>
    dataReply({
      currency: "USD",
      models: catalog.names.flatMap((name) => {
        const model = catalog.find(name);
        return model ? [modelView(name, model)] : [];
      }),
    }),
  [`GET ${CATALOG}/.+`]: ({ catalog }, { url }) => {
    const name = unescape(url.pathname.slice(CATALOG.length + 1));
    const model = catalog.find(name);
    return model ? dataReply(modelView(name, model)) : errorReply("model_not_found");
  },
  [`POST ${ESTIMATE_PATH}`]: ({ catalog }, { send, fields: { input } }) => {
    const model = catalog.find(send.model);
    if (!model) return errorReply("model_not_found");
    const usd = estimateOf(model, isObject(input) ? input : {});
    return dataReply({ model: send.model, ...priceView(usd), route: routeOf(model) });
  },
};
