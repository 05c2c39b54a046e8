"""How checking, matching and looping grow with their input, in processor time. Run `python benchmarks/language.py`."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cuecard import Bot
from cuecard.bots.bot import check_bot

TOPIC = """dialog topic{n}, trigger: "about _ item{n} | (price | cost) of item{n}" do
  _size = ask "Which size of item {n}?", expecting: ["small", "large"]
  if _size == "large" do
    say "That is #{{perform price{n}(size: 2)}} euros."
  end
end
task price{n} do
  return _args.size * {n}
end

"""
LOOP = """dialog main, do: say perform report
task report do
  repeat _n in 1..{count} do
    _rows = _rows + [%{{id: _n, label: upcase("row #{{_n}}")}}]
    _totals.by_id["id#{{_n}}"] = _totals.by_id["id#{{_n - 1}}"] + 1
  end
  return length(_rows) + length(_totals.by_id)
end
"""
TEXT = """dialog main do
  repeat _n in 1..{count} do
    _text = _text <> "This is line " <> _n <> " of a long report. "
  end
  say length(_text)
end
"""


def topics(count: int) -> str:
    return 'dialog main, do: say "Hello"\n' + "".join(TOPIC.format(n=n) for n in range(count))


def checking(file: Path, lines: int) -> Callable[[], bool]:
    file.write_text(topics(lines // TOPIC.count("\n")))
    return lambda: not check_bot(file)


def matching(file: Path, triggers: int) -> Callable[[], bool]:
    """The message meets every trigger, and fits none."""
    file.write_text(topics(triggers))
    chat = Bot.load(file).conversation()
    chat.start()
    return lambda: not chat.send("Could you tell me about the price of that other thing?")


def looping(file: Path, records: int) -> Callable[[], bool]:
    file.write_text(LOOP.format(count=records))
    bot = Bot.load(file)
    return lambda: bot.conversation().start()[0].payload.message == str(2 * records)


def appending(file: Path, lines: int) -> Callable[[], bool]:
    file.write_text(TEXT.format(count=lines))
    bot = Bot.load(file)
    return lambda: int(bot.conversation().start()[0].payload.message) > 30 * lines


def milliseconds(work: Callable[[], bool], runs: int) -> float:
    """The mean after a first run, garbage collection included."""
    work()
    start = time.process_time()
    for _ in range(runs):
        assert work()
    return (time.process_time() - start) * 1000 / runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for title, prepare, size, runs in [
            ("check, by lines", checking, 1000, 5),
            ("one message, by triggers", matching, 50, 50),
            ("a task's loop, by records", looping, 10_000, 2),
            ("a growing text, by lines", appending, 10_000, 1),
        ]:
            file = Path(folder, "bot.bubble")
            small = milliseconds(prepare(file, size), runs * 10)
            large = milliseconds(prepare(file, size * 10), runs)
            print(f"{title:26} {size:>6,}: {small:6.1f} ms {size * 10:>8,}: {large:7.1f} ms  x{large / small:.1f}")
