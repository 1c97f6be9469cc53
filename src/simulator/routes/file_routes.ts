import type { Call } from "../call.ts";
import { errorReply, invalidReply } from "../error_reply.ts";
import { hasResult } from "../job.ts";
import { ARTIFACTS_PATH, STORAGE_UPLOAD_PATH, UPLOAD_PATH } from "../paths.ts";
import { dataReply, type Reply } from "../reply.ts";
import type { Workspace } from "../workspace.ts";
import type { Routes } from "./route.ts";

/** Every byte value in turn, so that a download is never valid UTF-8. */
const DOWNLOAD_CHUNK = Uint8Array.from({ length: 65_536 }, (_, index) => index);

// Sume names these routes but not all of their answers, which are therefore partly assumed.
export const FILE_ROUTES: Routes = {
  "POST /v1/(files/generate-upload-url|assets|assets/upload-url)": (workspace, { url }) => {
    const id = workspace.newId("asset");
    const upload = { url: url.origin + STORAGE_UPLOAD_PATH, method: "PUT" };
    const public_url = assetUrl(url, id);
    return dataReply({ id, upload_url: upload.url, public_url, asset: { id }, upload });
  },
  [`POST ${UPLOAD_PATH}`]: uploaded,
  "POST /v1/assets/[^/]+/complete": (_workspace, { url }) => {
    const id = url.pathname.split("/")[3];
    return dataReply({ status: "ready", asset: { id, url: assetUrl(url, id) } });
  },
  "DELETE /v1/assets/[^/]+": () => ({ status: 204 }),
  "GET /v1/files/download": download,
};

export const STORAGE_ROUTES: Routes = {
  [`PUT ${STORAGE_UPLOAD_PATH}`]: uploaded,
  [`GET ${ARTIFACTS_PATH}/[^/]+\\.svg`]: artifact,
};

/** A link to give to a later job. The simulator keeps no uploads, so nothing is behind it. */
function assetUrl({ origin }: URL, id: string): string {
  return `${origin}/files/${id}`;
}

function uploaded(_workspace: Workspace, { send }: Call): Reply {
  return dataReply({ size: send.bodyBytes, sha256: send.bodySha256 });
}

function download(_workspace: Workspace, { url }: Call): Reply {
  const bytes = url.searchParams.get("bytes") ?? "";
  if (!/^\d+$/.test(bytes)) return invalidReply("bytes must be a whole number.");
  function* chunks(): Generator<Uint8Array> {
    for (let left = Number(bytes); left > 0; left -= DOWNLOAD_CHUNK.length) {
      yield DOWNLOAD_CHUNK.slice(0, left);
    }
  }
  return {
    status: 200,
    headers: { "content-type": "application/octet-stream", "content-length": bytes },
    body: ReadableStream.from(chunks()),
  };
}

/** A picture that names the job, whatever was asked for. It holds nothing that a caller wrote. */
function artifact({ jobs }: Workspace, { url }: Call, now: number): Reply {
  const id = url.pathname.slice(ARTIFACTS_PATH.length + 1).replace(/(-poster)?\.svg$/, "");
  const job = jobs.get(id);
  if (!job || !hasResult(job, now)) return errorReply("not_found");
  return {
    status: 200,
    headers: { "content-type": "image/svg+xml" },
    body: `<svg xmlns="http://www.w3.org/2000/svg" width="640" height="360">
  <rect width="640" height="360" fill="#1d3557"/>
  <g fill="#f1faee" font-family="sans-serif" text-anchor="middle">
    <text x="320" y="170" font-size="32">Simulated ${job.type.replace("_", " ")}</text>
    <text x="320" y="215" font-size="20">${job.id}</text>
  </g>
</svg>
`,
  };
}
