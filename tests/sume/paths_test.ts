import * as fc from "fast-check";
import { Refusal } from "../../src/base/errors.ts";
import { isFreePost, makesJob, normalisePath, upstreamPath } from "../../src/sume/paths.ts";
import { assert } from "../support/assert.ts";

const UPSTREAM = "https://sume.test";

Deno.test("the spellings of one path become one, and the query is kept", () => {
  for (
    const path of ["/v1/images/", "/v1//images", "/v1/./images", "/v1/a/../images", "/v1/%69mages"]
  ) assert.equal(normalisePath(path), "/v1/images");
  assert.equal(normalisePath("/v1/a%2fb?b=2&a=%2f"), "/v1/a%2Fb?b=2&a=%2f");
});

Deno.test("a path that is not under /v1/ is refused", () => {
  for (
    const path of [
      "",
      "v1/images",
      "/v1",
      "/v1/",
      "/v2/images",
      "/v1/../admin",
      "/v1/%2e%2e/admin",
      "/v1/..%2Fadmin",
      "/v1/..\\admin",
      "//other.test/v1/images",
      "https://other.test/v1/images",
      "@other.test/v1/images",
      "/v1/images#part",
      "/v1/images\r\nx: y",
    ]
  ) assert.throws(() => normalisePath(path), /path must/, path);
});

Deno.test("whatever passes stays under the upstream's /v1/, and passes again unchanged", async () => {
  const piece = fc.constantFrom(..."/ / . .. %2e %2E %2f %5c % %25 2e \\ ? @ ; a ü v1".split(" "));
  let passed = 0;
  await fc.assert(
    fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
      let path: string;
      try {
        path = normalisePath(`/v1/${pieces.join("")}`);
      } catch (error) {
        return assert(error instanceof Refusal);
      }
      passed++;
      assert(new URL(UPSTREAM + path).href.startsWith(`${UPSTREAM}/v1/`));
      assert.equal(normalisePath(path), path);
    }),
    { seed: 7863, numRuns: 3000 },
  );
  assert(passed > 1000);
});

Deno.test("only the listed POSTs are free", () => {
  for (
    const path of [
      "jobs/job_1/cancel",
      "jobs/job_1/webhook/redeliver",
      "open/estimate",
      "generation/admission-preview",
      "files/generate-upload-url",
      "files/upload",
      "files/upload?name=a.png",
      "assets",
      "assets/upload-url",
      "assets/asset_1/complete",
      "webhooks/test-deliveries",
    ]
  ) assert(isFreePost(normalisePath(`/v1/${path}`)), path);
  for (
    const path of [
      "images",
      "assets/generate",
      "assets/../images",
      "assets-generate",
      "images?next=/v1/assets",
      "formats/v1/assets",
      "jobs/job_1/cancel/runs",
    ]
  ) assert(!isFreePost(normalisePath(`/v1/${path}`)), path);
});

Deno.test("a URL from Sume is followed only on the upstream's origin", () => {
  assert.equal(upstreamPath(`${UPSTREAM}/v1/jobs/j/status?a=1`, UPSTREAM), "/v1/jobs/j/status?a=1");
  for (
    const url of [
      "https://other.test/v1/jobs/j",
      "http://sume.test/v1/jobs/j",
      `${UPSTREAM}.other.test/v1/jobs/j`,
      `${UPSTREAM}@other.test/v1/jobs/j`,
      `${UPSTREAM}:8443/v1/jobs/j`,
      `${UPSTREAM}/v1/../admin`,
      null,
    ]
  ) assert.equal(upstreamPath(url, UPSTREAM), null, String(url));
});

Deno.test("the routes that are known to make a job", () => {
  const paid =
    "video-1.0/generate image-router/generate images models/sume/a/v1.0/runs formats/a/b/bulk-runs";
  for (const path of paid.split(" ")) assert(makesJob(`/v1/${path}`), path);
  const others =
    "jobs/a/cancel jobs/a/runs format-runs/a/cancel formats/a api-keys api-keys/generate files/generate-upload-url assets?a=/runs";
  for (const path of others.split(" ")) assert(!makesJob(`/v1/${path}`), path);
});
