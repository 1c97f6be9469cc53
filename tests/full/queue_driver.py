"""A queue that redelivers, with eight consumers that run the documented handler."""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from consumer import handle


class Message:
    def __init__(self, number):
        self.id = f"message-{number}"
        self.items = [{"prompt": f"{self.id}, item {item}"} for item in range(2)]
        self.end = None

    def ack(self):
        self.end = "acked"

    def nack(self):
        pass

    def dead_letter(self, error):
        self.end = error["code"]


messages = [Message(number) for number in range(int(sys.argv[1]))]
give_up_at = time.monotonic() + 150
with ThreadPoolExecutor(8) as consumers:
    while (left := [m for m in messages if m.end is None]) and time.monotonic() < give_up_at:
        list(consumers.map(handle, left))
        time.sleep(0.2)
print(json.dumps([message.end for message in messages]))
