/** Sume's answer to a fresh submit, about 1 KB with a 200-byte `input`. */
export function receipt(origin: string, id: string, key: string, input: unknown): string {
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
      next_poll_after_seconds: 2,
      usage: { credits: 25, usd: "0.40" },
    },
  });
}

export const ARTIFACTS = [{ url: "https://media.example/video.mp4", content_type: "video/mp4" }];

export function job(id: string, status: "queued" | "completed"): Record<string, unknown> {
  return {
    id,
    type: "video_generation",
    status,
    created_at: "2027-01-02T10:00:00Z",
    result: status === "completed" ? { artifacts: ARTIFACTS } : null,
    error: null,
  };
}
