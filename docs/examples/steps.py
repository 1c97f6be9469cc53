"""Uploads a photo, makes an image from it, and a video from that. It is safe to run again.

Usage: python3 steps.py ORDER PHOTO
"""
import os
import sys
from urllib.parse import quote

import requests

SIDECAR = os.environ.get("SIDECAR_URL", "http://127.0.0.1:7863")


def upload(photo):
    """Uploads are free, and each one gives a new URL."""
    answer = requests.post(f"{SIDECAR}/v1/files/generate-upload-url", json={}, timeout=60)
    answer.raise_for_status()
    urls = answer.json()["data"]
    with open(photo, "rb") as file:
        requests.put(urls["upload_url"], data=file, timeout=600).raise_for_status()
    return urls["public_url"]


def step(key, path, make_body):
    """Gives the URL of the step's result. The body is made only if the step has not begun."""
    url = f"{SIDECAR}/submits/{quote(key, safe='')}"
    if requests.get(url, timeout=60).status_code == 404:
        envelope = {"key": key, "path": path, "body": make_body()}
        answer = requests.post(
            f"{SIDECAR}/submits", json=envelope, headers={"Prefer": "respond-async"}, timeout=60
        )
        # A conflict means that another worker began the step first, with an upload of its own.
        if not answer.ok and answer.json()["error"]["code"] != "idempotency_conflict":
            sys.exit(answer.text)
    while True:
        answer = requests.get(url, params={"until": "finished"}, timeout=360)
        answer.raise_for_status()
        submit = answer.json()
        job = submit["job"] or {}
        if job.get("artifacts"):
            return job["artifacts"][0]["url"]
        is_running = job.get("status") in ("queued", "processing")
        if submit["state"] not in ("queued", "in_doubt") and not is_running:
            sys.exit(f"{key} has no result: {answer.text}")


order, photo = sys.argv[1:]
image = step(
    f"{order}:image",
    "/v1/image-router/generate",
    lambda: {"model": "image-1.0", "prompt": "On a beach", "image_urls": [upload(photo)]},
)
video = step(
    f"{order}:video",
    "/v1/video-router/generate",
    lambda: {"model": "video-1.0", "prompt": "A slow pan", "image_urls": [image]},
)
print(video)
