import { assert, startRig } from "../support/mod.ts";
import { mustRun } from "./run_program.ts";

const TOKEN = "schemathesis-token";

/** One JSON value is also one line of JSON Lines. */
const HOOKS = `import schemathesis
schemathesis.serializer.alias("application/jsonl", "application/json")
`;

const CONFIG = `
hooks = "hooks.py"

[[operations]]
# A bad line is refused inside a 200, beside the others.
include-operation-id = "handOverLines"
checks.negative_data_rejection.enabled = false

[[operations]]
# It is served on a port of its own, and only takes signed bodies.
include-operation-id = "takeWebhook"
enabled = false

[[operations]]
# Every paid call after it would be a 503, and so would go untested.
include-operation-id = "pause"
enabled = false

[[operations]]
# What a valid message holds is for the MCP conformance suite to say.
include-operation-id = "callMcp"
checks.positive_data_acceptance.enabled = false

[[operations]]
# These have rules that their services check: a budget gives at least one amount of dollars, a bulk
# action at least one filter, a report's dates are in order, and a cursor is one that a page gave.
include-operation-id = [
  "setWorkspaceBudget", "setDefaultBudget", "setTenantBudget", "withdrawMany", "retryMany",
  "eraseMany", "showSpend", "listBatches", "listEvents", "reconcile",
]
checks.positive_data_acceptance.enabled = false

[[operations]]
# OpenAPI cannot state rules that span parameters: a paid request needs an identity in its body or
# in a header, and a list takes either keys or filters, with a cursor that an earlier page gave.
include-operation-id = ["submit", "postSume", "postSumeByContent", "listSubmits"]
checks.positive_data_acceptance.enabled = false
`;

Deno.test("schemathesis finds nothing that departs from the OpenAPI document", async () => {
  await using rig = await startRig({
    sume: { jobMs: 0, webhookTiming: "never" },
    env: { ONCE_TOKEN: TOKEN, ONCE_WAIT: "5s" },
  });
  const { sume, sidecar } = rig;
  const cwd = sidecar.directory;
  await Deno.writeTextFile(`${cwd}/schemathesis.toml`, CONFIG);
  await Deno.writeTextFile(`${cwd}/hooks.py`, HOOKS);
  await Deno.writeTextFile(`${cwd}/openapi.json`, (await sidecar.call("/openapi.json")).text);
  await mustRun(["openapi-spec-validator", "openapi.json"], { cwd });

  const report = await mustRun([
    "schemathesis",
    "run",
    "openapi.json",
    `--url=${sidecar.url}`,
    `--header=Authorization: Bearer ${TOKEN}`,
    "--seed=1",
    "--max-examples=100",
    "--max-redirects=0",
    "--request-timeout=30",
    "--generation-database=none",
    "--no-color",
  ], { cwd });
  console.log(report.match(/\d+ generated.*/)?.[0], `and ${sume.charges().length} charges`);

  const keys = sume.charges().map(({ key }) => key);
  assert(keys.length > 0, "No request got as far as Sume");
  assert.equal(new Set(keys).size, keys.length);
  assert.deepEqual(sidecar.logs.filter(({ level }) => level === "error"), []);
});
