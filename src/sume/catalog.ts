import { refuse } from "../base/errors.ts";
import { isObject, type JsonObject, objectOf } from "../base/json.ts";
import { dataOf } from "./answer.ts";
import type { Relay } from "./relay.ts";

/** A model as Sume lists it, with the path that its requests go to, if that is known. */
export type CatalogModel = JsonObject & { id: string; path: string | null };

/** The models of Sume's open catalog. */
export async function readCatalog(relay: Relay, until: number): Promise<CatalogModel[]> {
  const { models } = dataOf(await relay.read("/v1/open/catalog", "read", until));
  if (!Array.isArray(models)) throw refuse("sume_unreachable", "Sume's catalog listed no models.");
  return models.filter(isObject).flatMap((model) =>
    typeof model.id === "string" ? { ...model, id: model.id, path: pathOf(model) } : []
  );
}

/** Images go to one router and every other kind to the other, unless a model has routes of its own. */
function pathOf({ kind, capabilities }: JsonObject): string | null {
  const { routes } = objectOf(capabilities);
  if (!Array.isArray(routes) || routes.length === 0) {
    return `/v1/${kind === "image" ? "image" : "video"}-router/generate`;
  }
  return /\/v1\/\S+/.exec(String(routes[0]))?.[0] ?? null;
}
