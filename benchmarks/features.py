"""What one use of each feature costs, through Python and through HTTP, on a small and on a large input.

    python -m benchmarks.features

Each figure is the median CPU time of the whole process, with a scripted model and a SQLite file. For HTTP that includes
the client, so read each against the plain message of its column.
"""

import base64
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from starlette.testclient import TestClient

from cuecard import Bot, Middleware
from cuecard.server import create_app
from cuecard.testing import ScriptedModel, call

RUNS = 15
WORDS = [f"{start}{end}" for start in ("ket", "lam", "blan", "ord", "ship", "pay", "ret") for end in range(300)]
LOOP = 'dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%s]))\n'
SURVEY = """
declare dialog survey, description: "Take the survey"
dialog survey do
  repeat %d, do: ask "How many?", expecting: "[number]"
  ask "Is that right?", expecting: ["Yes", "No"]
end
"""


class Case(NamedTuple):
    """A bot, the turns that lead up to the one that is timed, and that turn. A turn is an input and the replies."""

    files: dict
    turn: tuple
    before: tuple = ()
    middleware: int = 0
    read_by_operator: bool = False


def message(text, *replies):
    return ("user_message", {"text": text}), *replies


def words(count, seed=0):
    return " ".join(random.Random(seed).choices(WORDS, k=count))


def plain(size):
    return Case({"main.bubble": LOOP % ""}, message(words(size), "Fine."))


def reading(size):
    choices = [f"{words(2, number)} {number}" for number in range(size)]
    script = 'dialog main do\n  ask "Which?", expecting: @choices\n  say "Noted."\nend'
    files = {"main.bubble": script, "choices.yaml": "".join(f"- {choice}\n" for choice in choices)}
    return Case(files, message(f"I would like the {choices[-1]}, please"))


def repair(size):
    script = LOOP % '%{type: "dialog", dialog: "survey"}' + SURVEY % size
    before = message("Survey", call("survey")), *[message("2")] * size
    return Case(
        {"main.bubble": script}, message("Sorry, I meant 3", call("change_answer", question=1, value="3")), before
    )


def knowledge(size):
    articles = {f"help/{number}.md": f"# {words(3, number)}\n\n{words(150, number)}." for number in range(size)}
    script = LOOP % '%{type: "knowledge", folder: "help"}'
    turn = message("How?", call("knowledge_search", query=words(6)), words(20))
    return Case({"main.bubble": script, **articles}, turn)


def upload(size):
    image = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(size)
    payload = {"type": "image", "url": f"data:image/png;base64,{base64.b64encode(image).decode()}"}
    script = 'dialog main do\n  ask "Photo?", expecting: :image\n  say "Thanks."\nend'
    return Case({"main.bubble": script}, (("user_attachment", payload),))


def middleware(size):
    return plain(5)._replace(middleware=size)


def console(size):
    before = tuple(message(words(8, number), words(20, number)) for number in range(size))
    return Case({"main.bubble": LOOP % ""}, (), before, read_by_operator=True)


FEATURES: dict[str, tuple[Callable, int, int]] = {
    "A plain message, of so many words": (plain, 5, 1500),
    "Reading a reply, among so many choices": (reading, 5, 500),
    "A correction, after so many answers": (repair, 2, 20),
    "An answer from so many articles": (knowledge, 20, 2000),
    "An upload, of so many bytes": (upload, 7000, 700_000),
    "A message through so much middleware": (middleware, 1, 100),
    "The console opening a conversation of so many turns": (console, 2, 100),
}


class Checking(Middleware):
    async def check_text(self, text):
        return text


@contextmanager
def through_python(bot):
    def begin():
        (conversation := bot.conversation()).start()
        return conversation.deliver, None

    yield begin


@contextmanager
def through_http(bot):
    def checked(response):
        return response.raise_for_status().json()

    def begin():
        id = checked(client.post("/conversations"))["id"]

        def deliver(type, payload):
            return checked(client.post(f"/conversations/{id}/inputs", json={"type": type, "payload": payload}))[
                "actions"
            ]

        def read():
            return [checked(client.get(f"/operator/conversations/{id}{part}")) for part in ("", "/actions")]

        return deliver, read

    with TestClient(create_app(bot), "http://localhost", client=("127.0.0.1", 1)) as client:
        yield begin


def cost(case, interface, runs=RUNS):
    if case.read_by_operator and interface is through_python:
        return None
    model, costs = ScriptedModel(), []

    def play(deliver, input, *replies):
        model.script(*replies)
        assert deliver(*input) and not model.replies, input

    with tempfile.TemporaryDirectory() as folder:
        for name, text in case.files.items():
            (file := Path(folder, "bot", name)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        options = {"store": f"{folder}/bench.db", "middleware": [Checking() for _ in range(case.middleware)]}
        with Bot.load(f"{folder}/bot", client=model, model="m", **options) as bot, interface(bot) as begin:
            for _ in range(runs):
                model.script("Hello.")
                deliver, read = begin()
                model.replies.clear()
                for turn in case.before:
                    play(deliver, *turn)
                began = time.process_time()
                if case.read_by_operator:
                    read()
                else:
                    play(deliver, *case.turn)
                costs.append((time.process_time() - began) * 1000)
    return median(costs)


def main():
    print("| Work | Sizes | Python, small | Python, large | HTTP, small | HTTP, large |\n" + "|---" * 6 + "|")
    for name, (make, *sizes) in FEATURES.items():
        costs = [cost(make(size), interface) for interface in (through_python, through_http) for size in sizes]
        cells = ["" if one is None else f"{one:.1f}" for one in costs]
        print(f"| {name} | {sizes[0]:,} and {sizes[1]:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
