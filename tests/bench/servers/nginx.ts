import { BODY } from "../rig/calls.ts";
import type { Upstream } from "../rig/load.ts";
import { findProgram } from "../rig/programs.ts";
import { freeAddress, type Rig } from "../rig/rig.ts";
import { ARTIFACTS, job, receipt } from "./receipt.ts";

/**
 * An upstream that costs almost no CPU. Every create gets a 1 KB receipt. Its job id is the key if
 * that starts with `job_`, and otherwise random. Every job reads as completed. Reads of the random
 * ones are not counted as sends, because the sidecar follows every job after five minutes at most.
 * Nor are estimates, or the read with which a sidecar learns the time.
 */
export async function startNginx(rig: Rig, pollSeconds?: number): Promise<Upstream> {
  const address = freeAddress();
  const url = `http://${address}`;
  const folder = await Deno.makeTempDir({ dir: rig.folder, prefix: "nginx-" });
  await Deno.writeTextFile(`${folder}/nginx.conf`, configuration(address, pollSeconds));
  const command = [findProgram("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"];
  await rig.start("nginx", command).answers(`${url}/ready`);
  // The log gains one byte for each request that counts.
  const sends = async (): Promise<number> => (await Deno.stat(`${folder}/sends.log`)).size;
  return { url, sends };
}

function configuration(address: string, pollSeconds?: number): string {
  const read = (data: unknown): string => `return 200 '${JSON.stringify({ data })}';`;
  const created = receipt(
    `http://${address}`,
    "$job",
    "$http_idempotency_key",
    JSON.parse(BODY),
    pollSeconds,
  );
  const status = { job_id: "$1", sume_status: "completed", status: "COMPLETED", terminal: true };
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
  return `
    daemon off;
    master_process off;
    ${Deno.uid() === 0 ? "user root;" : ""}
    pid nginx.pid;
    events { worker_connections 8192; }
    http {
      map $uri $counted { /ready 0; /v1/open/estimate 0; /v1/jobs/none/status 0; "~^/v1/jobs/job_[0-9a-f]{32}" 0; default 1; }
      log_format empty_line "";
      access_log sends.log empty_line if=$counted;
      keepalive_requests 1000000000;
      keepalive_timeout 1h;
      default_type application/json;
      ${temporary.map((name) => `${name}_temp_path ${name};`).join(" ")}
      map $http_idempotency_key $job { ~^job_ $http_idempotency_key; default job_$request_id; }
      server {
        listen ${address} backlog=4096;
        location = /ready { return 204; }
        location = /events { return 204; }
        location = /v1/open/estimate { ${read({ usd: "0.40", usd_micros: 400_000 })} }
        location ~ ^/v1/jobs/(\\w+)$ { ${read({ job: job("$1", "completed") })} }
        location ~ ^/v1/jobs/(\\w+)/status$ { ${read({ ...status, result_ready: true })} }
        location ~ ^/v1/jobs/(\\w+)/result$ { ${read({ result: { artifacts: ARTIFACTS } })} }
        location /v1/ { return 202 '${created}'; }
      }
    }`;
}
