"""client.py QUEUE SCENARIO: queues jobs, and writes what it saw to client.json. No worker imports it."""

import importlib
import json
import sys
from pathlib import Path

import work

queue = importlib.import_module(f"with_{sys.argv[1]}")
getattr(queue, sys.argv[2])()
Path("client.json").write_text(json.dumps(work.seen))
