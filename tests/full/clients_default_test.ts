// Each language's usual HTTP client, with nothing set but the URL, the key and the body.
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { fileURLToPath } from "node:url";
import { assert, assertOneCharge, BODY, PAID_PATH, startRig } from "../support/mod.ts";
import { mustRun, runProgram } from "./run_program.ts";

const OPTIONS = {
  cwd: fileURLToPath(new URL("clients", import.meta.url)),
  env: {
    no_proxy: "127.0.0.1",
    DOTNET_CLI_TELEMETRY_OPTOUT: "1",
    DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE: "1",
    DOTNET_SYSTEM_GLOBALIZATION_INVARIANT: "1",
  },
};

/** `run` is followed by the URL, the key and the body. `OUT` stands for a scratch folder. */
const CLIENTS: Record<string, { build?: string[]; run: string[] }> = {
  "Java's HttpClient": {
    build: ["javac", "-d", "OUT", "Post.java"],
    run: ["java", "-cp", "OUT", "Post"],
  },
  "Go's net/http": { build: ["go", "build", "-o", "OUT/post", "post.go"], run: ["OUT/post"] },
  "Python's requests": { run: ["python3", "post.py", "requests"] },
  "Python's httpx": { run: ["python3", "post.py", "httpx"] },
  "Node's fetch": { run: ["node", "post.mjs"] },
  "Ruby's Net::HTTP": { run: ["ruby", "post.rb"] },
  "PHP's streams": { run: ["php", "post.php", "streams"] },
  "PHP's curl": { run: ["php", "post.php", "curl"] },
  ".NET's HttpClient": {
    build: [
      ...["dotnet", "build", "dotnet", "--disable-build-servers", "--source", "OUT"],
      ...["--artifacts-path", "OUT/work", "--output", "OUT/bin"],
    ],
    run: ["dotnet", "OUT/bin/Post.dll"],
  },
  "curl --http2": {
    run: ["sh", "-c", 'curl -sS --http2 "$0" -H "Idempotency-Key: $1" --json "$2"'],
  },
};

/** Stands before the sidecar, and hangs up on its caller when the answer comes. */
async function startAnswerLoser(sidecarUrl: string) {
  const server = createServer((caller) => {
    const sidecar = connect(Number(new URL(sidecarUrl).port), "127.0.0.1");
    const hangUp = () => [caller, sidecar].forEach((socket) => socket.destroy());
    caller.on("error", hangUp).on("close", hangUp).pipe(sidecar);
    sidecar.on("error", hangUp).on("data", hangUp);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, [Symbol.dispose]: () => void server.close() };
}

for (const [name, { build, run }] of Object.entries(CLIENTS)) {
  Deno.test(`${name} pays once when Sume's answer is lost, and then the sidecar's`, async (t) => {
    await using rig = await startRig();
    const { sume, sidecar } = rig;
    using loser = await startAnswerLoser(sidecar.url);
    const placed = (words: string[]) => words.map((word) => word.replace("OUT", sidecar.directory));
    if (build) await mustRun(placed(build), OPTIONS);

    for (
      const [key, path, body] of [
        ["submit-api", "/submits", { path: PAID_PATH, body: BODY }],
        ["proxy", PAID_PATH, BODY],
      ] as const
    ) {
      await t.step(key, async () => {
        const post = (url: string) => [...placed(run), url + path, key, JSON.stringify(body)];
        sume.addFaults({ kind: "reset", when: "after", key });
        const lost = await runProgram(post(loser.url), OPTIONS);
        assert.notEqual(lost.code, 0, lost.output);
        assert.equal(sume.sends({ key }).length, 2, lost.output);

        const answer = JSON.parse(await mustRun(post(sidecar.url), OPTIONS));
        assertOneCharge(sume, key, answer.data ?? answer);
        assert.equal(sume.sends({ key }).length, 2);
      });
    }
  });
}
