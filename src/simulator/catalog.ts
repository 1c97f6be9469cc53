import { priceView, roundUsd } from "./money.ts";
import type { Model, Settings } from "./settings.ts";

type Fields = Record<string, unknown>;

const USUAL_SECONDS = 5;
const DURATION_SECONDS = { min: 1, max: 60 };
/** What is listed when the settings name no models. */
const SAMPLE_MODELS = ["video-1.0", "image-1.0"];

/** The models that Sume lists, and their prices. */
export class Catalog {
  readonly #settings: Settings;

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  get names(): string[] {
    const { models } = this.#settings;
    return models ? Object.keys(models) : SAMPLE_MODELS;
  }

  /** When the settings name no models, every name is a model with the usual price. */
  find(name: string | null): Model | undefined {
    const { models, priceUsd } = this.#settings;
    if (!models) return { kind: name?.includes("image") ? "image" : "video", usd: priceUsd };
    return name !== null && Object.hasOwn(models, name) ? models[name] : undefined;
  }
}

/** What a job costs. Without a `quality` or a `resolution`, it gets the first that is listed. */
export function priceOf(model: Model, input: Fields): number {
  return price(model, input, (factors) => factors[0]);
}

/** What the estimate says. It prices a missing `quality` or `resolution` at the dearest. */
export function estimateOf(model: Model, input: Fields): number {
  return price(model, input, (factors) => Math.max(...factors));
}

export function routeOf(model: Model): string {
  return `/v1/${model.kind}-router/generate`;
}

export function modelView(id: string, model: Model): Fields {
  const qualities = Object.keys(model.qualities ?? {});
  const resolutions = Object.keys(model.resolutions ?? {});
  const options = orNone(qualities).flatMap((quality) =>
    orNone(resolutions).map((resolution) => ({
      label: [resolution, quality].filter(Boolean).join(", ") || "standard",
      quality,
      resolution,
      ...priceView(priceOf(model, { quality, resolution, duration: 1 })),
    }))
  );
  const isVideo = model.kind === "video";
  return {
    id,
    name: id,
    kind: model.kind,
    modes: [`text-to-${model.kind}`],
    capabilities: {
      [`text_to_${model.kind}`]: true,
      qualities,
      resolutions,
      duration_seconds: isVideo ? DURATION_SECONDS : undefined,
    },
    pricing: { currency: "USD", unit: model.usdPerSecond ? "second" : model.kind, options },
  };
}

function price(model: Model, input: Fields, whenMissing: (factors: number[]) => number): number {
  const factorOf = (factors: Record<string, number> | undefined, given: unknown): number => {
    const choices = new Map<unknown, number>(Object.entries(factors ?? {}));
    return choices.size === 0 ? 1 : choices.get(given) ?? whenMissing([...choices.values()]);
  };
  const duration = Number(input.duration);
  const seconds = duration > 0 && duration < Infinity ? duration : USUAL_SECONDS;
  return roundUsd(
    (model.usd + (model.usdPerSecond ?? 0) * seconds) *
      factorOf(model.qualities, input.quality) * factorOf(model.resolutions, input.resolution),
  );
}

function orNone(names: string[]): (string | undefined)[] {
  return names.length > 0 ? names : [undefined];
}
