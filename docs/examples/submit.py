# python3 submit.py order-77
import http.client, json, os, sys, time, urllib.error, urllib.request

request = urllib.request.Request(
    os.environ.get("SIDECAR_URL", "http://127.0.0.1:7863") + "/submits",
    headers={"Content-Type": "application/json"},
    data=json.dumps({
        "key": sys.argv[1],
        "path": "/v1/video-1.0/generate",
        "body": {"prompt": "A kite over a beach"},
    }).encode(),
)

# Repeat the same call while no answer comes, or the answer has a Retry-After.
for _ in range(10):
    try:
        print(urllib.request.urlopen(request, timeout=60).read().decode())
        sys.exit()
    except urllib.error.HTTPError as error:
        if "Retry-After" not in error.headers:
            sys.exit(error.read().decode())
        time.sleep(int(error.headers["Retry-After"]))
    except (OSError, http.client.HTTPException):
        time.sleep(1)
sys.exit("No outcome yet. Run this again with the same key.")
