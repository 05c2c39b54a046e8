"""Leaves a conversation at each kind of wait, in the store that is named: `python waiting.py STORE`.

It uses only what every release has, so that the Python of an earlier one can run it. Where the wait is for a model, a
back end or a task, the process is killed in the middle of it.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from cuecard import Bot, ToolRegistry
from cuecard.testing import ScriptedModel, call

BOT = Path(__file__).parent / "waits"
EPOCH = 1_900_000_000.0
PHOTO = "data:image/png;base64,iVBORw0KGgo="


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


# By each conversation's id: the event that it begins with, what the customer then sends, and the model's replies.
WAITS = {
    "ask": ("ask", ["2"], []),
    "timeout": ("timeout", [], []),
    "form": ("form", [], []),
    "upload": ("upload", [{"type": "image", "url": PHOTO}], []),
    "prompt": ("prompt", [], []),
    "await": ("await", [], []),
    "schedule": ("schedule", [], []),
    "get": ("get", [], []),
    "post": ("post", [], []),
    "python": ("python", [], []),
    "kv": ("kv", [], []),
    "complete": ("complete", [], [die]),
    "compact": ("compact", ["a", "b", "c"], [die]),
    "loop": ("loop", ["Hi"], ["How can I help?", "Hello."]),
    "request": ("loop", ["Hi"], ["How can I help?", die]),
    "task": ("loop", ["Price?"], ["How can I help?", call("price")]),
    "tool": ("loop", ["Charge"], ["How can I help?", call("charge")]),
    "handoff": ("loop", ["Refund"], ["How can I help?", call("refund")]),
    "legacy": ("legacy", ["Refund"], ["How can I help?", call("refund")]),
    "inbox": ("ask", [], []),
    "closed": ("close", [], []),
}


def tools(charge):
    registry = ToolRegistry()
    registry.add("charge", "Charge", {}, charge)
    return registry


class Fatal(BaseHTTPRequestHandler):
    do_GET = do_POST = die


def lead_to(store, id):
    event, inputs, replies = WAITS[id]
    backend = HTTPServer(("127.0.0.1", 0), Fatal)
    threading.Thread(target=backend.serve_forever, daemon=True).start()
    os.environ["BACKEND_URL"] = f"http://127.0.0.1:{backend.server_port}"
    bot = Bot.load(BOT, client=ScriptedModel(*replies), model="m", tools=tools(die), store=store)
    bot.clock = lambda: EPOCH
    conversation = bot.conversation(id, user_id=id)
    conversation.deliver("user_event", {"name": event})
    for input in inputs:
        if isinstance(input, str):
            conversation.send(input)
        else:
            conversation.deliver("user_attachment", input)
    if id == "inbox":
        asyncio.run(conversation.post_async("user_message", {"text": "3"}))


if __name__ == "__main__":
    if sys.argv[2:]:
        lead_to(*sys.argv[1:])
    else:
        for id in WAITS:
            status = subprocess.run([sys.executable, __file__, sys.argv[1], id], check=False).returncode
            assert status in (0, -signal.SIGKILL), id
