// @ts-types="@types/ms"
import ms from "ms";
import * as v from "valibot";
import { readEnvFile, whyNotLiteral } from "./base/env.ts";
import { StartError } from "./base/errors.ts";
import { isLoopback } from "./base/is_loopback.ts";
import { LIMITS } from "./base/limits.ts";
import { LOG_LEVELS, type LogLevel } from "./base/log.ts";
import { isTimeZone } from "./model/calendar.ts";
import { exactUsd, USD_RULE } from "./base/money.ts";
import { isRemote } from "./base/is_remote.ts";

export type Env = Record<string, string | undefined>;

export interface Config {
  apiKey: string;
  /** An origin, with no path. */
  upstream: string;
  host: string;
  port: number;
  webhookPort: number;
  token: string | undefined;
  kv: string;
  waitMs: number;
  sendTimeoutMs: number;
  keyWindowMs: number;
  retentionMs: number;
  repeatWindowMs: number;
  /** Where hours, days and months begin, for spend and budgets. */
  timeZone: string;
  /** What a request counts as when Sume cannot price it, in millionths of a dollar. */
  unpricedMicros: number | undefined;
  webhookSecret: string | undefined;
  eventsUrl: string | undefined;
  eventsSecret: string | undefined;
  logLevel: LogLevel;
  /** Things that are allowed but probably not meant, to be logged at the start. */
  warnings: string[];
}

const LOOPBACK_HOSTS = "127.0.0.0/8,localhost,::1";

const credential = v.pipe(
  v.string(),
  v.regex(/^[\x21-\x7e]+$/, "must be printable ASCII with no spaces, as it travels in a header"),
);

const port = v.pipe(
  v.string(),
  v.check((text) => /^\d+$/.test(text) && Number(text) <= 65535, "must be a port, 0 to 65535"),
  v.transform(Number),
);

const httpUrl = v.pipe(
  v.string(),
  v.check((text) => /^https?:\/\//.test(text) && URL.canParse(text), "must be an http(s):// URL"),
);

function duration(maxMs = Infinity): v.GenericSchema<string, number> {
  return v.pipe(
    v.string(),
    v.regex(/[a-z]$/i, "needs a unit, as in 500ms, 45s, 12h or 30d"),
    v.transform((text) => ms(text as ms.StringValue) ?? NaN),
    v.check((value) => value >= 1, "must be a duration above zero, such as 500ms, 45s, 12h or 30d"),
    v.maxValue(maxMs, `must be at most ${maxMs / 1000}s`),
  );
}

const Settings = v.object({
  SUME_API_KEY: credential,
  ONCE_UPSTREAM_URL: v.optional(
    v.pipe(
      httpUrl,
      v.regex(/^https?:\/\/[^/?#@]+(\/v1)?\/?$/, "must be an origin, such as https://api.sume.com"),
    ),
    "https://api.sume.com",
  ),
  ONCE_HOST: v.optional(v.string(), "127.0.0.1"),
  ONCE_PORT: v.optional(port, "7863"),
  ONCE_WEBHOOK_PORT: v.optional(port, "7864"),
  ONCE_TOKEN: v.optional(
    v.pipe(
      credential,
      v.minLength(12, "must have at least 12 characters. `openssl rand -hex 24` makes a good one"),
    ),
  ),
  ONCE_KV: v.optional(
    v.pipe(
      v.string(),
      v.check(
        (text) => isRemote(text) || !/^(:memory:$|\w+:\/\/)/.test(text),
        "must be a file path or an http(s):// URL, so that records outlive the process",
      ),
    ),
    "data/once.db",
  ),
  ONCE_WAIT: v.optional(duration(LIMITS.waitSeconds * 1000), "45s"),
  ONCE_SEND_TIMEOUT: v.optional(duration(), "60s"),
  ONCE_KEY_WINDOW: v.optional(duration(), "12h"),
  ONCE_RETENTION: v.optional(duration(), "30d"),
  ONCE_REPEAT_WINDOW: v.optional(duration(), "1h"),
  ONCE_TIME_ZONE: v.optional(
    v.pipe(v.string(), v.check(isTimeZone, "must be an IANA time zone, such as Europe/Paris")),
    "UTC",
  ),
  ONCE_UNPRICED_USD: v.optional(
    v.pipe(
      v.string(),
      v.transform((text: string) => exactUsd(text)),
      v.number(USD_RULE),
      v.minValue(1, "must be above zero, as an unknown price never counts as free"),
    ),
  ),
  SUME_WEBHOOK_SECRET: v.optional(v.string()),
  ONCE_EVENTS_URL: v.optional(httpUrl),
  ONCE_EVENTS_SECRET: v.optional(v.string()),
  ONCE_LOG_LEVEL: v.optional(
    v.pipe(v.string(), v.toLowerCase(), v.picklist(LOG_LEVELS, `must be ${LOG_LEVELS.join(", ")}`)),
    "info",
  ),
  DENO_KV_ACCESS_TOKEN: v.optional(v.string()),
  DENO_KV_DB_MODE: v.optional(v.literal("disk", "would keep the store in memory. Unset it")),
  DENO_KV_PATH_PREFIX: v.optional(v.never("would move the store. Unset it, and use ONCE_KV")),
}, "is not set. Set it to your Sume API key, or try `deno task demo`, which needs no account");

function isSetting(name: string): boolean {
  return Object.hasOwn(Settings.entries, name);
}

/** Adds the variables of `./.env` to the environment, which wins where both have one. */
export function loadEnv(): Env {
  const variables = readEnvFile((name) => isSetting(name) && !Deno.env.get(name));
  for (const [name, value] of Object.entries(variables)) {
    if (!Deno.env.get(name)) Deno.env.set(name, value ?? "");
  }
  keepLoopbackFromProxy();
  return Deno.env.toObject();
}

/** The commands and a shared store use fetch, which would send loopback calls to `HTTP_PROXY`. */
export function keepLoopbackFromProxy(): void {
  const given = Deno.env.get("NO_PROXY") ?? Deno.env.get("no_proxy") ?? "";
  if (given.endsWith(LOOPBACK_HOSTS)) return;
  Deno.env.set("NO_PROXY", `${given},${LOOPBACK_HOSTS}`);
}

/** Checks the settings. No message repeats a value, because any of them may be a secret. */
export function readConfig(env: Env): Config {
  const given = Object.fromEntries(
    Object.entries(env).map(([name, value]) => [name, value?.trim()]).filter(([, value]) => value),
  );
  const result = v.safeParse(Settings, given, { abortPipeEarly: true });
  const problems = new Map(result.issues?.map((issue) => [v.getDotPath(issue), issue.message]));
  for (const name of Object.keys(given).filter(isSetting)) {
    const problem = whyNotLiteral(given[name]);
    if (problem) problems.set(name, problem);
  }
  if (!result.success || problems.size > 0) {
    throw new StartError([...problems].map(([name, problem]) => `${name} ${problem}.`).join("\n"));
  }
  const settings = result.output;
  if (!settings.ONCE_TOKEN && !isLoopback(settings.ONCE_HOST)) {
    throw new StartError(
      "ONCE_HOST is not a loopback address and ONCE_TOKEN is not set, so anyone on the network " +
        "could spend your balance. Set ONCE_TOKEN to a long random string.",
    );
  }
  if (isRemote(settings.ONCE_KV) && !settings.DENO_KV_ACCESS_TOKEN) {
    throw new StartError("ONCE_KV is a URL, so DENO_KV_ACCESS_TOKEN must hold the server's token.");
  }
  const eventsSecret = settings.ONCE_EVENTS_SECRET ?? settings.SUME_WEBHOOK_SECRET;
  const warnings = Object.keys(given)
    .filter((name) => name.startsWith("ONCE_") && !isSetting(name))
    .map((name) => `${name} is not a setting of the sidecar, and is ignored`);
  if (settings.ONCE_EVENTS_URL && !eventsSecret) {
    warnings.push("ONCE_EVENTS_SECRET is not set, so events go out unsigned");
  }
  return {
    apiKey: settings.SUME_API_KEY,
    upstream: new URL(settings.ONCE_UPSTREAM_URL).origin,
    host: settings.ONCE_HOST,
    port: settings.ONCE_PORT,
    webhookPort: settings.ONCE_WEBHOOK_PORT,
    token: settings.ONCE_TOKEN,
    kv: settings.ONCE_KV,
    waitMs: settings.ONCE_WAIT,
    sendTimeoutMs: settings.ONCE_SEND_TIMEOUT,
    keyWindowMs: settings.ONCE_KEY_WINDOW,
    retentionMs: settings.ONCE_RETENTION,
    repeatWindowMs: settings.ONCE_REPEAT_WINDOW,
    timeZone: settings.ONCE_TIME_ZONE,
    unpricedMicros: settings.ONCE_UNPRICED_USD,
    webhookSecret: settings.SUME_WEBHOOK_SECRET,
    eventsUrl: settings.ONCE_EVENTS_URL,
    eventsSecret,
    logLevel: settings.ONCE_LOG_LEVEL,
    warnings,
  };
}
