"""Real servers and workers on one PostgreSQL, and a run that breaks them while they are under load."""

import itertools
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx2
import psycopg

from tests.support.clerk import clerk, outcomes_in
from tests.support.postgres import Postgres, new_database
from tests.support.provider import Provider
from tests.support.serving import Served, until

FILES = {
    "app.yaml": "tools: till",
    "main.bubble": 'dialog main do\n  ask "Yes?"\n  agentloop(@prompts.clerk)\nend',
    "prompts.yaml": "prompts: [{id: clerk, text: 'system: Sell.', tools: [{type: task, task: charge}]}]",
    "till.py": '''
import os, time
from contextlib import nullcontext, suppress
from pathlib import Path
from cuecard.errors import StorageError
from cuecard.storage import open_database

def charge(order: str) -> str:
    """Not idempotent. An order named for a fault waits for it; to be frozen, with its conversation's row locked."""
    folder, (fault, *_, id) = Path(__file__).parent, order.split()
    held = open_database(os.environ["CUECARD_DB"]).transaction() if fault == "freeze" else nullcontext()
    with suppress(StorageError), held as connection:
        if connection:
            connection.execute("SELECT FROM conversations WHERE id = ? FOR UPDATE", (id,))
        with (folder / "ledger").open("a") as ledger:
            ledger.write(f"{order}={os.getpid()}\\n")
        time.sleep(0.02)
        while fault != "buy" and not (folder / order).exists():
            time.sleep(0.02)
    return "charged"
''',
}


class Worker:
    def __init__(self, *arguments, env):
        self._command, self._env = [sys.executable, "-m", "cuecard", "worker", *map(str, arguments)], env
        self._log = tempfile.TemporaryFile("a+")  # noqa: SIM115 - it outlives restarts

    log, kill, stop, restart = Served.log, Served.kill, Served.stop, Served.restart

    def start(self):
        known = len(self.log)
        self.process = subprocess.Popen(self._command, env=os.environ | self._env, stderr=self._log)
        until(lambda: "Working on" in self.log[known:] or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
        self._log.close()


class Shop(ExitStack):
    """The bot above, with its model."""

    def __init__(self, url, model=clerk):
        super().__init__()
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        for name, text in {**FILES, "ledger": ""}.items():
            (self.folder / name).write_text(text)
        self.provider = self.enter_context(Provider().script(*[model] * 1_000_000))
        self.provider.requests = self.provider.model.requests = deque(maxlen=1)
        self.env = {"CUECARD_DB": url, "CUECARD_BASE_URL": self.provider.url, "CUECARD_MODEL": "m"}

    def server(self):
        return self.enter_context(Served(self.folder, env=self.env))

    def worker(self, *options):
        return self.enter_context(Worker(self.folder, *options, env=self.env))

    def ledger(self):
        return [line.split("=") for line in (self.folder / "ledger").read_text().splitlines()]


class WatchedClerk:
    """The model, which can be made to hang. Each order names its conversation, so a mixed request gives itself away."""

    def __init__(self):
        self.answering, self.requests, self.hung, self.leaks, self.lost = threading.Event(), 0, 0, [], set()
        self.answering.set()

    def __call__(self, request):
        self.requests += 1
        texts = [message.described() for message in request.messages]
        if len(set(re.findall(r"\b[0-9a-f]{32}\b", " ".join(texts)))) != 1 or self.lost.intersection(texts):
            self.leaks.append(texts)
        self.hung += not self.answering.is_set()
        self.answering.wait()
        return clerk(request)


def chaos(faults, conversations, seed=0, pause=0.0, hang_seconds=1.5):
    """Inflict each fault in turn, check every conversation, and say what happened.

    The faults are `kill` and `freeze` for a process, `database` for its crash, `restore`, and `hang` for the provider.
    """
    model = WatchedClerk()
    with (
        Postgres() as postgres,
        Shop(url := new_database(postgres.url), model) as shop,
        ThreadPoolExecutor(conversations) as threads,
    ):
        servers, calm = [shop.server(), shop.server()], threading.Event()
        nodes, refusals, takeovers = [*servers, shop.worker()], Counter(), []
        sent = {servers[0].http.post("/conversations").json()["id"]: [] for _ in range(conversations + 1)}
        probe, *others = sent
        floor = {id: threading.Lock() for id in others}

        def send(id, text, dice, wait=True):
            """Try servers until one acknowledges the message. Gives the texts of its answer."""

            def attempt():
                with suppress(httpx2.TransportError):
                    path, body = f"/conversations/{id}/messages?wait={wait}", {"text": text, "id": text}
                    response = dice.choice(servers).http.post(path, json=body, timeout=2)
                    assert response.status_code in (200, 202, 429, 503), response.text
                    if response.is_success:
                        return response.json()
                    refusals[response.status_code] += 1
                time.sleep(0.1)
                return None

            return [action["payload"]["message"] for action in until(attempt, 60 + hang_seconds)["actions"]]

        def talk(id, dice):
            for number in itertools.takewhile(lambda _: not calm.wait(dice.random()), range(5000)):
                with floor[id]:
                    sent[id].append(text := f"buy {number} {id}")
                    for _ in range(dice.choice([1, 1, 2])):
                        assert len(send(id, text, dice, wait=dice.random() < 0.3)) <= 1

        def newcomers(word, dice):
            """Their conversations, each with two orders that have been answered."""
            orders = {}
            for server in servers * 3:
                id = until(lambda server=server: server.http.post("/conversations").json().get("id"))
                orders[id] = [f"buy {word}{number} {id}" for number in range(2)]
            for id, texts in orders.items():
                for text in texts:
                    send(id, text, dice)
            return orders

        def restore(order, dice):
            """What follows a backup is lost with it, so the talkers keep quiet meanwhile, and the doomed talk."""
            with ExitStack() as quiet:
                for lock in floor.values():
                    quiet.enter_context(lock)
                until(lambda: not unfinished(url))
                postgres.back_up()
                doomed = newcomers("doomed", dice)
                send(probe, f"buy {order}", dice)
                postgres.restore()
                model.lost |= {f"buy {order}", *itertools.chain(*doomed.values())}
            sent.update(newcomers("new", dice))  # they get the keys of the doomed
            sent[probe].append(f"buy after {order}")
            assert len(send(probe, sent[probe][-1], dice)) == 1

        def hang(order, dice):
            """Meanwhile a conversation that needs no model is served."""
            model.answering.clear()
            try:
                sent[probe].append(f"buy {order}")
                hung = model.hung
                send(probe, f"buy {order}", dice, wait=False)
                until(lambda: model.hung > hung)
                time.sleep(hang_seconds)
                for server in servers:
                    assert server.http.post("/conversations", timeout=10).json()["actions"]
            finally:
                model.answering.set()
            assert len(send(probe, f"buy {order}", dice)) == 1

        def inflict(fault, order, dice):
            sent[probe].append(order)
            send(probe, order, dice, wait=False)
            pid = int(until(lambda: dict(shop.ledger()).get(order)))
            [victim] = [node for node in nodes if node.process.pid == pid]
            if fault == "database":
                postgres.crash()
                assert servers[0].http.post(f"/conversations/{probe}/messages", json={"text": "-"}).status_code == 503
                time.sleep(dice.uniform(0, pause))
                postgres.start()
                (shop.folder / order).touch()
            else:
                began = time.monotonic()
                victim.process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
                witness = servers[victim is servers[0]].http
                until(lambda: f"{order}: unknown" in witness.get(f"/conversations/{probe}/actions").text)
                takeovers.append((fault, time.monotonic() - began))
                (shop.folder / order).touch()
                victim.restart() if fault == "kill" else victim.process.send_signal(signal.SIGCONT)
            assert len(send(probe, order, dice)) == 1

        talking = [threads.submit(talk, id, random.Random(f"{seed} {n}")) for n, id in enumerate(others)]
        try:
            dice = random.Random(seed)
            for number, fault in enumerate(faults):
                time.sleep(dice.uniform(0, pause))
                act = {"restore": restore, "hang": hang}.get(fault) or partial(inflict, fault)
                act(f"{fault} {number} {probe}", dice)
        finally:
            calm.set()
        for talker in talking:
            talker.result()

        outcomes = {}
        for id, texts in sent.items():
            if texts:
                send(id, texts[-1], dice)
            actions = servers[0].http.get(f"/conversations/{id}/actions").json()["actions"][1:]
            heard = [one["payload"]["text"] for one in actions if one["sender"] == "user"]
            assert heard == texts == [order for order, _ in outcomes_in(actions)]
            outcomes |= dict(outcomes_in(actions))
        assert not model.leaks, model.leaks[0]
        charges = Counter(order for order, _ in shop.ledger())
        assert max(charges.values()) == 1
        assert all(charges[order] for order, outcome in outcomes.items() if outcome == "charged")
        for node in nodes:
            assert node.process.poll() is None and "Traceback" not in node.log, node.log
        requests = {"all": model.requests, "hung": model.hung}
        return {
            "outcomes": Counter(outcomes.values()),
            "refusals": refusals,
            "takeovers": takeovers,
            "requests": requests,
        }


def unfinished(url):
    with psycopg.connect(url) as connection:
        return connection.execute("SELECT count(*) FROM cuecard.conversations WHERE wake_at = 0").fetchone()[0]
