"""How often the embedded model gets a whole conversation right.

Run `python benchmarks/conversations/run.py [FILE]`; it prints every transcript and takes about ten minutes.

FILE maps a bot to its conversations, each a list of steps. A step has what the user will `say`, and what must follow:
the `task` that is called, `with` which argument; or the `dialog` that takes over, and the user's `answers` to it; or
that the conversation `ends`; or else no tool. Unless it ends, the model must then speak, matching the regex `shows`.
After a dialog, and where it `shows` something without a task, it must ask a question and give no figure.
"""

import re
import statistics
import sys
import time
from pathlib import Path

import yaml

from cuecard import Bot
from cuecard.models import embedded

HERE = Path(__file__).parent
BOTS = {"shop": HERE.parents[1] / "examples/shop", "library": HERE / "library", "trains": HERE / "trains"}
ENDINGS = {"shop": "goodbye", "library": "wrap_up", "trains": "done"}
seconds = []


def show(event):
    if event.type == "tool_call":
        print(f"    [{event.name} {event.arguments}]")
    elif event.type == "action" and event.action.type == "text" and event.action.sender == "bot":
        print(f"    {event.action.payload.message}")


def turn(chat, text):
    print(f"  > {text}")
    events, start = [], time.perf_counter()
    chat.send(text, on_event=events.append)
    if any(event.type == "text" for event in events):
        seconds.append(time.perf_counter() - start)
    for event in events:
        show(event)
    return events


def fault(chat, step, ending):
    """What went wrong in a step, if anything."""
    events = turn(chat, step["say"])
    calls = [event for event in events if event.type == "tool_call"]
    expected = ending if step.get("ends") else step.get("task") or step.get("dialog")
    if [call.name for call in calls] != ([expected] if expected else []):
        return f"expected {expected or 'no tool'}"
    if "with" in step and [str(value).lower() for value in calls[0].arguments.values()] != [str(step["with"])]:
        return f"expected the argument {step['with']}"
    for answer in step.get("answers", ()):
        if any(event.type in ("text", "tool_result") for event in events):
            return "the dialog ended early"
        events = turn(chat, answer)
    if chat.closed != step.get("ends", False):
        return "the conversation is closed" if chat.closed else "the conversation is still open"
    said = "".join(event.text for event in events if event.type == "text")
    if not chat.closed and not re.search(step.get("shows", r"\w"), said, re.IGNORECASE):
        return f"the model's answer lacks {step.get('shows', 'words')}"
    asks = "dialog" in step or ("shows" in step and "task" not in step)
    if asks and not re.fullmatch(r"\D*\?\D*", said):
        return "expected a question without figures"
    return None


def main(file=HERE / "held_out.yaml"):
    outcomes = []
    with embedded.serve() as (client, model):
        for name, conversations in yaml.safe_load(Path(file).read_text()).items():
            bot = Bot.load(BOTS[name], client=client, model=model)
            for number, steps in enumerate(conversations, 1):
                print(f"{name} {number}")
                chat = bot.conversation(f"c{number}")
                chat.start(on_event=show)
                failure = next(filter(None, (fault(chat, step, ENDINGS[name]) for step in steps)), None)
                print(f"  FAILED: {failure}\n" if failure else "  passed\n", flush=True)
                outcomes.append(not failure)
    print(f"{sum(outcomes)} of {len(outcomes)} conversations passed.")
    print(f"A turn with an answer of the model took {statistics.median(seconds):.1f} s (median).")


if __name__ == "__main__":
    main(*sys.argv[1:])
