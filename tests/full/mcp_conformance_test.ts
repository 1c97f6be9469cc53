// The official conformance suite. It is written for a demonstration server that has every feature of
// MCP and a set of tools with fixed names, so a server of real tools must fail much of it.
import { REVISIONS } from "../api/mcp_call.ts";
import { assert, type Json, startRig } from "../support/mod.ts";
import { runProgram } from "./run_program.ts";

const SUITE = "npm:@modelcontextprotocol/conformance@0.2.0-alpha.12";

/** Each expected failure is a scenario, or one check as `scenario:check`. */
const EXPECTED_FAILURES: Record<string, string[]> = {
  "They call one of the demonstration server's tools by name.": [
    "tools-call-audio",
    "tools-call-elicitation",
    "tools-call-embedded-resource",
    "tools-call-error",
    "tools-call-image",
    "tools-call-mixed-content",
    "tools-call-sampling",
    "tools-call-simple-text",
    "tools-call-with-logging",
    "tools-call-with-progress",
    "json-schema-2020-12",
    "server-stateless:sep-2575-server-rejects-undeclared-capability",
    "server-stateless:sep-2575-missing-capability-http-400",
    "server-stateless:sep-2575-http-server-no-independent-requests-on-stream",
    "server-stateless:sep-2575-server-no-log-without-loglevel",
  ],
  "The sidecar offers tools only: no prompts, resources, completions or log messages.": [
    "completion-complete",
    "logging-set-level",
    "prompts-get-embedded-resource",
    "prompts-get-simple",
    "prompts-get-with-args",
    "prompts-get-with-image",
    "prompts-list",
    "resources-list",
    "resources-read-binary",
    "resources-read-text",
    "resources-subscribe",
    "resources-templates-read",
    "resources-unsubscribe",
    "caching:sep-2549-prompts-list-caching-hints",
    "caching:sep-2549-resources-list-caching-hints",
    "caching:sep-2549-resources-templates-list-caching-hints",
  ],
  "No tool asks the client for more input.": [
    "elicitation-sep1034-defaults",
    "elicitation-sep1330-enums",
    "input-required-result-basic-elicitation",
    "input-required-result-basic-list-roots",
    "input-required-result-basic-sampling",
    "input-required-result-capability-check",
    "input-required-result-multi-round",
    "input-required-result-multiple-input-requests",
    "input-required-result-non-tool-request",
    "input-required-result-request-state",
    "input-required-result-result-type",
    "input-required-result-tampered-state",
  ],
  "The tasks extension is optional. A long job is followed with jobs_wait instead.": [
    "tasks-capability-negotiation",
    "tasks-dispatch-and-envelope",
    "tasks-lifecycle",
    "tasks-mrtr-composition",
    "tasks-mrtr-input",
    "tasks-request-headers",
    "tasks-request-state-removal",
    "tasks-required-task-error",
    "tasks-wire-fields",
  ],
  "No tool has an argument that is repeated in a header.": ["http-custom-header-server-validation"],
};

const MUST_PASS = [
  "server-initialize",
  "ping",
  "tools-list",
  "dns-rebinding-protection",
  "server-stateless",
  "http-header-validation",
  "caching",
];

Deno.test("the MCP conformance suite fails only where that is expected", async () => {
  await using rig = await startRig();
  const { url, directory } = rig.sidecar;
  const checks: Json[] = [];
  for (const revision of REVISIONS) {
    const results = `${directory}/${revision}`;
    const { output } = await runProgram([
      Deno.execPath(),
      ...["run", "--no-config", "--no-lock", "--allow-env", "--allow-read", "--allow-sys"],
      ...["--allow-net=127.0.0.1,localhost", `--allow-write=${directory}`, SUITE],
      ...["server", "--url", `${url}/mcp`, "--requirements", revision, "--output-dir", results],
    ], { cwd: directory });
    assert.match(output, /Total: \d+ passed/);
    for (const { name } of Deno.readDirSync(results)) {
      const [, scenario] = /^server-(.+)-\d{4}-\d\d-\d\dT/.exec(name)!;
      const found = JSON.parse(Deno.readTextFileSync(`${results}/${name}/checks.json`));
      checks.push(...found.map((check: Json) => ({ ...check, scenario })));
    }
  }

  const expected = Object.values(EXPECTED_FAILURES).flat();
  const failed = checks.filter(({ status }) => status === "FAILURE")
    .map(({ scenario, id }) => expected.includes(scenario) ? scenario : `${scenario}:${id}`);
  assert.deepEqual(new Set(failed), new Set(expected));
  const passed = checks.filter(({ status }) => status === "SUCCESS");
  for (const name of MUST_PASS) assert(passed.some(({ scenario }) => scenario === name), name);
  // Every scenario also checks each message against the revision's schema, whatever else it finds.
  const ofSchema = checks.filter(({ id }) => id.startsWith("wire-schema"));
  assert.deepEqual(new Set(ofSchema.map(({ status }) => status)), new Set(["SUCCESS"]));
  console.log(`${passed.length} checks passed`);
  assert.deepEqual(rig.sidecar.logs.filter(({ level }) => level === "error"), []);
});
