import importlib
import json
import sys

library, url, key, body = sys.argv[1:]
post = importlib.import_module(library).post
print(post(url, json=json.loads(body), headers={"Idempotency-Key": key}).text)
