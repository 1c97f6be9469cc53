// A consumer of an at-least-once queue, which keeps no state of its own. It takes one message on
// standard input, submits each item, and acknowledges last, by printing the jobs and exiting with 0.
import { setTimeout as sleep } from "node:timers/promises";

const [sidecarUrl] = Deno.args;
const MAX_TRIES = 600;

async function submit(envelope: unknown): Promise<string> {
  for (let tries = 0; tries < MAX_TRIES; tries++) {
    const answer = await fetch(`${sidecarUrl}/submits`, {
      method: "POST",
      body: JSON.stringify(envelope),
    }).then((response) => response.json()).catch(() => null);
    if (answer && !answer.error) return answer.job.id;
    if (answer && !answer.error.retryable) throw new Error(JSON.stringify(answer.error));
    await sleep(50);
  }
  throw new Error("The sidecar stayed away");
}

const { id, prompts } = await new Response(Deno.stdin.readable).json();
const jobs = [];
for (const [item, prompt] of prompts.entries()) {
  jobs.push(await submit({ path: "/v1/images", message: { id, item }, body: { prompt } }));
}
console.log(JSON.stringify(jobs));
