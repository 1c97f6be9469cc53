"""Handles one message of an at-least-once queue, so that each of its items is paid for once."""

import os

import requests

SUBMITS = os.environ.get("SIDECAR_URL", "http://127.0.0.1:7863") + "/submits"


def handle(message):
    for index, item in enumerate(message.items):
        submit = {
            "path": "/v1/video-1.0/generate",
            "message": {"id": message.id, "item": index},
            "body": item,
        }
        try:
            answer = requests.post(SUBMITS, json=submit, timeout=60)
            if answer.ok:
                continue
            error = answer.json()["error"]
            if error["code"] in ("insufficient_funds", "api_key_spend_limit_exceeded"):
                # Sume may refuse this key for good. The next attempt waits in the sidecar until
                # there is money again, and a redelivery then gets its job.
                retry = {**submit, "attempt": error["details"]["next_attempt"]}
                requests.post(SUBMITS, json=retry, headers={"Prefer": "respond-async"}, timeout=60)
                return message.nack()
        except requests.RequestException:
            return message.nack()
        return message.nack() if error["retryable"] else message.dead_letter(error)
    message.ack()
