import { StartError } from "../src/base/errors.ts";
import { type Env, readConfig } from "../src/config.ts";
import { assert } from "./support/assert.ts";

const read = (env: Env) => readConfig({ SUME_API_KEY: "key", ...env });

function problem(env: Env): string {
  try {
    read(env);
  } catch (error) {
    assert(error instanceof StartError);
    return error.message;
  }
  assert.fail(`Accepted ${JSON.stringify(env)}`);
}

Deno.test("only the Sume key is required, and the rest have their documented defaults", () => {
  assert.partialDeepStrictEqual(read({}), {
    apiKey: "key",
    upstream: "https://api.sume.com",
    host: "127.0.0.1",
    port: 7863,
    webhookPort: 7864,
    token: undefined,
    kv: "data/once.db",
    waitMs: 45_000,
    sendTimeoutMs: 60_000,
    keyWindowMs: 12 * 3_600_000,
    retentionMs: 30 * 86_400_000,
    webhookSecret: undefined,
    eventsUrl: undefined,
    logLevel: "info",
  });
  assert.deepEqual(read({}).warnings, []);
});

Deno.test("without the Sume key, the message points to the demo", () => {
  for (const SUME_API_KEY of [undefined, "", " "]) {
    assert.match(problem({ SUME_API_KEY }), /^SUME_API_KEY .*deno task demo/);
  }
});

Deno.test("durations carry a unit", () => {
  assert.deepEqual(
    ["500ms", "45s", "1.5m", "12h", "30d"].map((text) =>
      read({ ONCE_RETENTION: text }).retentionMs
    ),
    [500, 45_000, 90_000, 43_200_000, 2_592_000_000],
  );
});

Deno.test("a bad value is refused with its name and the fix", () => {
  for (
    const [name, value, fix] of [
      ["ONCE_WAIT", "45", /unit/],
      ["ONCE_WAIT", "301s", /at most 300s/],
      ["ONCE_SEND_TIMEOUT", "0s", /above zero/],
      ["ONCE_KEY_WINDOW", "-1h", /above zero/],
      ["ONCE_RETENTION", "forever", /30d/],
      ["ONCE_PORT", "65536", /0 to 65535/],
      ["ONCE_WEBHOOK_PORT", "http", /0 to 65535/],
      ["ONCE_UPSTREAM_URL", "sume.test", /http/],
      ["ONCE_UPSTREAM_URL", "https://sume.test/other", /origin/],
      ["ONCE_EVENTS_URL", "ftp://app.test", /http/],
      ["ONCE_LOG_LEVEL", "loud", /info/],
      ["ONCE_TOKEN", "two words", /no spaces/],
      ["ONCE_TOKEN", "eleven-long", /at least 12/],
      ["ONCE_KV", ":memory:", /file path/],
      ["ONCE_KV", "http://127.0.0.1:4512", /DENO_KV_ACCESS_TOKEN/],
      ["DENO_KV_DB_MODE", "memory", /Unset/],
      ["DENO_KV_PATH_PREFIX", "/other", /Unset/],
    ] as const
  ) {
    const message = problem({ [name]: value });
    assert(message.startsWith(`${name} `), message);
    assert.match(message, fix);
  }
});

Deno.test("all bad values are reported at once, and none is quoted", () => {
  const message = problem({ ONCE_PORT: "hunter2", ONCE_TOKEN: "hunter2 ü" });
  assert.match(message, /ONCE_PORT[^]*ONCE_TOKEN/);
  assert.doesNotMatch(message, /hunter2/);
});

Deno.test("blank values count as unset, and spaces around a value do not count", () => {
  assert.deepEqual(read({ SUME_API_KEY: " key\r", ONCE_PORT: "", ONCE_TOKEN: " " }), read({}));
});

Deno.test("the upstream may be written with a slash or /v1 at its end", () => {
  for (const end of ["", "/", "/v1", "/v1/"]) {
    assert.equal(
      read({ ONCE_UPSTREAM_URL: `https://sume.test${end}` }).upstream,
      "https://sume.test",
    );
  }
});

Deno.test("listening beyond loopback takes a token", () => {
  for (const ONCE_HOST of ["127.0.0.1", "localhost", "::1"]) {
    assert.equal(read({ ONCE_HOST }).host, ONCE_HOST);
  }
  for (const ONCE_HOST of ["0.0.0.0", "::", "192.0.2.1", "127.0.0.1.other.test"]) {
    assert.match(problem({ ONCE_HOST }), /ONCE_TOKEN/);
    assert.equal(read({ ONCE_HOST, ONCE_TOKEN: "a-long-random-token" }).host, ONCE_HOST);
  }
});

Deno.test("an unknown ONCE_ name gets a warning, and other names none", () => {
  const { warnings } = read({ ONCE_WIAT: "5s", PATH: "/bin" });
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], /ONCE_WIAT/);
});

Deno.test("events are signed with the webhook secret unless they have their own", () => {
  assert.equal(read({ SUME_WEBHOOK_SECRET: "a" }).eventsSecret, "a");
  assert.equal(read({ SUME_WEBHOOK_SECRET: "a", ONCE_EVENTS_SECRET: "b" }).eventsSecret, "b");
  assert.match(read({ ONCE_EVENTS_URL: "http://app.test" }).warnings.join(), /unsigned/);
});

Deno.test("the time zone is an IANA name, and UTC by default", () => {
  assert.equal(read({}).timeZone, "UTC");
  for (const zone of ["Asia/Kolkata", "Asia/Calcutta", "europe/paris"]) {
    assert.equal(read({ ONCE_TIME_ZONE: zone }).timeZone, zone);
  }
  for (const ONCE_TIME_ZONE of ["Mars/Olympus", "Paris", "2027-01-01T00:00Z"]) {
    assert.match(problem({ ONCE_TIME_ZONE }), /^ONCE_TIME_ZONE must be an IANA/);
  }
});

Deno.test("the figure for what Sume cannot price is an amount above zero", () => {
  assert.equal(read({}).unpricedMicros, undefined);
  assert.equal(read({ ONCE_UNPRICED_USD: "2.50" }).unpricedMicros, 2_500_000);
  for (const ONCE_UNPRICED_USD of ["0", "-1", "$2", "1,50", "1e3", "0.0000001"]) {
    assert.match(problem({ ONCE_UNPRICED_USD }), /^ONCE_UNPRICED_USD must be/);
  }
});

Deno.test("a value that was plainly not meant literally is refused by name", () => {
  for (
    const [name, value] of [
      ["ONCE_KV", "~/once.db"],
      ["ONCE_KV", "~app/once.db"],
      ["ONCE_KV", "${HOME}/once.db"],
      ["ONCE_KV", "$HOME/once.db"],
      ["ONCE_KV", "/srv/$APP_NAME.db"],
      ["ONCE_KV", "$(pwd)/once.db"],
      ["ONCE_KV", "%APPDATA%\\once.db"],
      ["ONCE_KV", '"/data/once.db"'],
      ["ONCE_KV", "undefined"],
      ["ONCE_TOKEN", "${APP_TOKEN}"],
      ["ONCE_TOKEN", "$SIDECAR_TOKEN"],
      ["ONCE_TOKEN", "{{.Values.token}}"],
      ["SUME_API_KEY", "<your key>"],
      ["SUME_WEBHOOK_SECRET", "${SECRET:-}"],
      ["ONCE_EVENTS_URL", "http://app.test/${EVENTS_PATH}"],
      ["DENO_KV_ACCESS_TOKEN", "$(KV_TOKEN)"],
    ]
  ) {
    assert.match(problem({ [name]: value }), new RegExp(`^${name} (begins|holds|has|is what)`));
  }
});

Deno.test("a value that merely holds such a character is taken as it is", () => {
  for (const kv of ["./~/once.db", "data/a~b.db", "data/100%.db", "C:\\$Recycle\\once.db"]) {
    assert.equal(read({ ONCE_KV: kv, OTHER: "${UNSET}" }).kv, kv);
  }
  for (const token of ["k9$Xw%T2{q~7#zLp", "$2b$12$abcdefghij", "~k9XwT2q7zLp4"]) {
    assert.equal(read({ ONCE_TOKEN: token }).token, token);
  }
  const eventsUrl = "http://app.test/%C3%A9/%AB%CD";
  assert.equal(read({ ONCE_EVENTS_URL: eventsUrl }).eventsUrl, eventsUrl);
});
