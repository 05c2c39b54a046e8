"""Kill a busy server again and again, then check that it lost and repeated nothing.

Run `python -m benchmarks.soak` from the checkout. In each conversation two senders overlap,
repeat some messages, and repeat any request that fails. For each message the model calls a tool that is not idempotent.
"""

import argparse
import asyncio
import json
import random
import tempfile
import time
from collections import Counter, deque
from contextlib import suppress
from pathlib import Path

import aiohttp

from tests.support.clerk import clerk, outcomes_in
from tests.support.provider import Provider
from tests.support.serving import Served

FILES = {
    "main.bubble": 'dialog main do\n  ask "Ready."\n  agentloop(@prompts.till)\nend\n',
    "prompts.yaml": "prompts:\n- {id: till, text: 'system: Charge.', tools: [{type: task, task: charge}]}\n",
    "app.yaml": "tools: tools\n",
    "tools.py": '''import pathlib, time

def charge(order: str) -> str:
    """Charge for an order."""
    with pathlib.Path(__file__).with_name("ledger").open("a") as ledger:
        ledger.write(order + "\\n")
    time.sleep(0.02)
    return "charged"
''',
}
MAX_MESSAGES = 500
"""For each sender."""
DEADLINE_SECONDS = 3600


class Till(deque):
    """A script without end: charge for each message, then say how that went."""

    def __bool__(self):
        return True

    def popleft(self):
        return clerk


async def load(server, conversations, kills, seed):
    """The messages that were acknowledged, by conversation and sender, and what each conversation then holds."""
    killing, sent = True, {}

    async def request(method, path, body=None):
        while True:
            with suppress(aiohttp.ClientError):
                async with http.request(method, server.url + path, json=body) as response:
                    assert response.ok or response.status == 503, await response.text()
                    if response.ok:
                        return await response.json()
            await asyncio.sleep(0.2)

    async def sender(id, name):
        rng, acknowledged = random.Random(f"{seed} {name}"), sent.setdefault(id, {}).setdefault(name, [])
        while killing and len(acknowledged) < MAX_MESSAGES:
            text, wait = f"{name}-{len(acknowledged)}", rng.random() < 0.7
            path = f"/conversations/{id}/messages?wait={json.dumps(wait)}"
            copies = [request("POST", path, {"text": text, "id": text}) for _ in range(rng.choice([1, 1, 2, 3]))]
            for reply in await asyncio.gather(*copies):
                # Of the messages that go to the model together, the last gets the reply.
                said = [order for order, _ in outcomes_in(reply["actions"])]
                assert said[-1:] in ([], [text] if wait else []), f"{text} was answered with {said}"
            acknowledged.append(text)

    async def settled(id):
        await request("POST", f"/conversations/{id}/messages", {"text": f"last-{id}", "id": "last"})
        return (await request("GET", f"/conversations/{id}/actions"))["actions"]

    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
    async with asyncio.timeout(DEADLINE_SECONDS), session as http:
        ids, rng = [(await request("POST", "/conversations"))["id"] for _ in range(conversations)], random.Random(seed)
        async with asyncio.TaskGroup() as group:
            for number, id in enumerate(ids):
                for name in "ab":
                    group.create_task(sender(id, f"{number}{name}"))
            for _ in range(kills):
                await request("GET", "/healthz")
                await asyncio.sleep(rng.uniform(0, 0.3 + conversations / 100))
                await asyncio.to_thread(server.restart)
            killing = False
        return sent, dict(zip(ids, await asyncio.gather(*map(settled, ids)), strict=True))


def soak(folder, conversations, kills, seed):
    """Counts of what happened. Those under `faults` must be zero."""
    for name, text in FILES.items():
        (folder / name).write_text(text)
    with Provider() as provider:
        provider.model.replies = Till()
        provider.requests = provider.headers = provider.paths = provider.model.requests = deque(maxlen=1)
        with Served(folder, "--db", folder / "soak.db", "--base-url", provider.url, "--model", "m") as server:
            sent, stored = asyncio.run(load(server, conversations, kills, seed))
    charges, counts, faults = Counter((folder / "ledger").read_text().split()), Counter(), Counter()
    for id, actions in stored.items():
        heard = [action["payload"]["text"] for action in actions if action["sender"] == "user"]
        replies = outcomes_in(actions[1:])
        outcomes = dict(replies)
        faults["wrongly answered"] += [text for text, _ in replies] != heard
        faults["handled twice"] += len(heard) - len(set(heard))
        for texts in sent[id].values():
            counts["messages"] += len(texts)
            faults["lost"] += len(set(texts) - set(heard))
            faults["reordered"] += [text for text in heard if text in texts] != texts
            for text in texts:
                counts["tools cut off"] += outcomes.get(text) != "charged"
                faults["tool run twice"] += charges[text] > 1
                faults["tool reported but not run"] += outcomes.get(text) == "charged" and not charges[text]
    return {**counts, "faults": dict(faults)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in ("--conversations", 200), ("--kills", 100), ("--seed", 1):
        parser.add_argument(option, type=int, default=default)
    given, began = vars(parser.parse_args()), time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        result = soak(Path(scratch), **given)
    print(json.dumps(given | result | {"seconds": round(time.monotonic() - began)}, indent=2))
    raise SystemExit(any(result["faults"].values()))
