"""How often the embedded model gets a whole conversation right. It prints every transcript.

A file maps each bot to its conversations. steps.py describes those that are lists, and customer.py those that are maps.
"""

import argparse
import asyncio
import logging
import statistics
import time
from collections import Counter
from pathlib import Path

import yaml
from customer import converse
from steps import follow

from cuecard import Bot
from cuecard.errors import ProviderError
from cuecard.models import embedded

HERE = Path(__file__).parent
SHOP = HERE.parents[1] / "examples/shop"


class TimedModel:
    """Counts the requests that fail or run out of time, since a repair hides those by asking again."""

    def __init__(self, client):
        self.client, self.seconds, self.failures = client, [], 0
        self.slow = client.slow

    async def reply(self, request, emit=None):
        start = time.perf_counter()
        try:
            return await self.client.reply(request, emit)
        except (ProviderError, asyncio.CancelledError) as error:
            self.failures += 1
            print(f"    REQUEST FAILED: {error!r}")
            raise
        finally:
            self.seconds.append(time.perf_counter() - start)


class Chat:
    """A conversation that prints itself, and keeps what the verdict needs."""

    def __init__(self, bot):
        self.effects, self.model_words, self.script_text = [], "", ""
        bot.log = self._log
        self._conversation = bot.conversation()
        self._conversation.start(on_event=self._show)

    @property
    def closed(self):
        return self._conversation.closed

    def send(self, text):
        print(f"  > {text}")
        self.script_text, events = "", []
        try:
            self._conversation.send(text, on_event=events.append)
        finally:
            for event in events:
                self._show(event)
        return events

    def _show(self, event):
        if event.type == "tool_call":
            print(f"    [{event.name} {event.arguments}]")
        elif event.type == "action" and event.action.type == "text" and event.action.sender == "bot":
            text = event.action.payload.message
            print(f"    {'(model) ' if event.streamed else ''}{text}")
            if event.streamed:
                self.model_words += f"{text}\n"
            else:
                self.script_text = text

    def _log(self, level, message):
        if level == logging.INFO:
            self.effects.append(message)
        else:
            print(f"    LOG: {message}")


def measure(client, name, file, every=1):
    model, verdicts = TimedModel(client), []
    for bot_name, conversations in yaml.safe_load(file.read_text()).items():
        bot = Bot.load(SHOP if bot_name == "shop" else HERE / bot_name, client=model, model=name)
        for number, conversation in list(enumerate(conversations, 1))[::every]:
            print(f"{bot_name} {number}")
            hold = follow if isinstance(conversation, list) else converse
            try:
                verdict, reason = hold(Chat(bot), conversation)
            except ProviderError:
                verdict, reason = "unfinished", "a request failed"
            print(f"  = {verdict} {reason}\n", flush=True)
            verdicts.append(f"{verdict} {reason}".strip() if verdict == "right" else verdict)
    print(f"Of {len(verdicts)}:", ", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts).items()))
    print(f"{model.failures} of {len(model.seconds)} requests failed or ran out of time.")
    print(f"A request took {statistics.median(model.seconds):.1f} s (median), and {max(model.seconds):.1f} s at most.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=[HERE / "held_out.yaml", HERE / "repair_held_out.yaml"])
    parser.add_argument("--gguf", default="", help="run this model with its own tool calls")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every Nth conversation of each bot")
    options = parser.parse_args()
    with embedded.serve(options.gguf) as (client, name):
        for file in options.files:
            measure(client, name, file, options.every)


if __name__ == "__main__":
    main()
