#!/bin/sh
# sh submit.sh order-77 (needs curl 7.84)
answer=$(mktemp)
trap 'rm "$answer"' EXIT
key=${1:?Give a key, such as order-77}

# Repeat the same call while no answer comes, or the answer has a Retry-After.
for _ in $(seq 10); do
  got=$(curl -sS --max-time 60 -o "$answer" -w '%{http_code} %header{retry-after}' \
    "${SIDECAR_URL:-http://127.0.0.1:7863}/submits" -H "Idempotency-Key: $key" \
    --json '{"path": "/v1/video-1.0/generate", "body": {"prompt": "A kite over a beach"}}') ||
    got="000 1"
  [ -n "${got#* }" ] || break
  sleep "${got#* }"
done
cat "$answer"
[ "${got% *}" = 200 ]
