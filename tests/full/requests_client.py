"""Runs one job as a client of Sume would: submit, poll, result. Prints the job and its artifacts."""
import json
import sys
import time

import requests
from urllib3.util import Retry

url, api_key, key = sys.argv[1:]
session = requests.Session()
session.trust_env = False
session.headers["x-api-key"] = api_key
retry = Retry(
    total=12,
    backoff_factor=0.2,
    status_forcelist=[408, 429, 500, 502, 503, 504],
    allowed_methods=None,
)
session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))


def data(method, url, **options):
    response = session.request(method, url, timeout=60, **options)
    response.raise_for_status()
    return response.json()["data"]


receipt = data("POST", url, json={"prompt": "A kite"}, headers={"Idempotency-Key": key})
status = data("GET", receipt["status_url"])
while not status["terminal"]:
    time.sleep(status["next_poll_after_seconds"])
    status = data("GET", status["status_url"])
print(json.dumps(data("GET", status["result_url"])))
