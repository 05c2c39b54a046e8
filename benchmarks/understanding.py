"""How many replies are read and misread with no model, and how long a reading takes.

    python benchmarks/understanding.py [CASES.jsonl ...] [-v]

A case is one JSON object a line: what is `typed` at a `question` with `expecting`, in a `locale` at the UTC time `now`,
and the `right` values of the expression `show`. Asking again is wrong only where `must_read` is set. Cases are counted
by their `kind`. With `-v`, each one that is not read rightly is printed.
"""

import json
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime
from pathlib import Path

import time_machine

from cuecard import Bot
from cuecard.understanding.answers import read_value
from cuecard.understanding.choices import read_choice
from cuecard.understanding.reply import parse

NOW = "2030-01-07T12:00:00"
SCRIPT = """dialog main do
  _case = await event("case")
  ask _case.payload.question, expecting: %s
  say "Received: #{%s}"
end
"""
USUAL = [
    (["Yes", "No"], "Yes, that sounds good."),
    (["Refund", "Replacement"], "I would like a replacement please"),
    (["18:00", "20:00"], "8pm please"),
    ("number", "I need two tickets."),
    ("time", "next Friday at 5:30 in the evening"),
    ("email", "It is ada@example.org"),
    ("phone_number", "202 555 0143"),
]


def received(bot, case):
    """What the script got, or `None` if the question was put again."""
    with time_machine.travel(datetime.fromisoformat(case.get("now", NOW)).replace(tzinfo=UTC)):
        chat = bot.conversation(locale=case["locale"])
        chat.start()
        chat.deliver("user_event", {"name": "case", "payload": {"question": case.get("question", "Well?")}})
        said = [action.payload.message for action in chat.send(case["typed"]) if action.type == "text"]
    return next((text.removeprefix("Received: ") for text in said if text.startswith("Received: ")), None)


def verdict(case, got):
    if got is None:
        return "misread" if case.get("must_read") else "asked again"
    is_right = any(got == right if isinstance(right, str) else float(got) == right for right in case["right"])
    return "read" if is_right else "misread"


def score(cases, folder, verbose):
    bots, counts = {}, defaultdict(Counter)
    for case in cases:
        form = case["expecting"], case["show"]
        if form not in bots:
            file = Path(folder, f"bot{len(bots)}.bubble")
            file.write_text(SCRIPT % form)
            bots[form] = Bot.load(file)
        got = received(bots[form], case)
        outcome = verdict(case, got)
        counts[case.get("kind", "all")][outcome] += 1
        if verbose and outcome != "read":
            print(f"  {outcome}: {case['typed']!r} gave {got!r}")
    counts["all"] = sum(counts.values(), Counter())
    for kind, count in counts.items():
        shares = (f"{name} {count[name] / count.total():6.1%}" for name in ("read", "asked again", "misread"))
        print(f"  {kind:14}{count.total():6}", *shares, sep="  ")


def milliseconds(expecting, typed, locale="en", question="", repeats=3):
    """Processor time for one reading, with nothing kept from the reading before."""
    now = datetime.fromisoformat(NOW).replace(tzinfo=UTC)
    times = []
    for _ in range(repeats):
        parse.cache_clear()
        began = time.process_time()
        if isinstance(expecting, list):
            read_choice(expecting, typed, locale, now, question)
        else:
            read_value(expecting, typed, locale, now, question)
        times.append(time.process_time() - began)
    return statistics.median(times) * 1000


def case_milliseconds(case):
    expecting = json.loads(case["expecting"])
    wanted = expecting if isinstance(expecting, list) else expecting.strip("[]")
    return milliseconds(wanted, case["typed"], case["locale"], case.get("question", ""))


def main(arguments):
    print(f"{'Milliseconds to read':50}{'once':>8}{'x 100':>8}{'x 1000':>8}")
    for expecting, typed in USUAL:
        longer = (milliseconds(expecting, f"{typed} " * copies) for copies in (100, 1000))
        print(f"{typed:50}{milliseconds(expecting, typed, repeats=201):8.3f}", *(f"{time:7.1f}" for time in longer))
    for name in (argument for argument in arguments if argument != "-v"):
        cases = [json.loads(line) for line in Path(name).read_text().split("\n") if line]
        times = sorted(map(case_milliseconds, cases))
        print(
            f"{name}: median {statistics.median(times):.3f} ms, 95th percentile {times[len(times) * 95 // 100]:.3f} ms"
        )
        with tempfile.TemporaryDirectory() as folder:
            score(cases, folder, "-v" in arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
