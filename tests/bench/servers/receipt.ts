/** A poll hint that outlasts a run, so that the upstream's count is a count of sends. */
const LONG_POLL_SECONDS = 3600;
/** Sume's usual hint. */
export const USUAL_POLL_SECONDS = 2;

/** Sume's answer to a fresh submit, about 1 KB with a 200-byte `input`. */
export function receipt(
  origin: string,
  id: string,
  key: string,
  input: unknown,
  pollSeconds = LONG_POLL_SECONDS,
): string {
  const links = ["status", "result", "events", "cancel"]
    .map((name) => [`${name}_url`, `${origin}/v1/jobs/${id}/${name}`]);
  return JSON.stringify({
    data: {
      request_id: id,
      idempotency_hit: false,
      terminal: false,
      result_ready: false,
      job: { ...job(id, "queued"), idempotency_key: key, input },
      ...Object.fromEntries(links),
      next_poll_after_seconds: pollSeconds,
      usage: { credits: 25, usd: "0.40" },
    },
  });
}

export const ARTIFACTS = [{ url: "https://media.example/video.mp4", content_type: "video/mp4" }];

const CAPTURED = {
  status: "captured",
  final: true,
  reserved_usd_cents: 40,
  captured_usd_cents: 40,
};

export function job(id: string, status: "queued" | "completed"): Record<string, unknown> {
  return {
    id,
    type: "video_generation",
    status,
    created_at: "2027-01-02T10:00:00Z",
    result: status === "completed" ? { artifacts: ARTIFACTS } : null,
    error: null,
    usage_summary: status === "completed" ? CAPTURED : null,
  };
}
