"""What is run, and what each figure is held against."""

from typing import NamedTuple

OURS = {"cuecard": "Cuecard", "cuecard:plain": "Plain tools", "cuecard:blocking": "Blocking"}
PEERS = {
    "agno": "Agno",
    "agno:blocking": "Agno, blocking",
    "openai_agents": "OpenAI Agents",
    "strands": "Strands",
    "langgraph": "LangGraph",
    "pydantic_ai": "Pydantic AI",
}
REFERENCES = {"openai_sdk": "OpenAI SDK", "floor": "Floor"}
ENVIRONMENTS = {"bot": "cuecard", "floor": "cuecard", "openai_sdk": "openai_agents"}
"""Where a driver has no environment of its own name."""

ALL = [*OURS, *PEERS, *REFERENCES]
STORING = [target for target in ALL if target not in ("strands", "pydantic_ai", "openai_sdk")]
FORMATS = ["cuecard:messages", "cuecard:responses"]
GROWTH = 12
"""The most that ten times the size may cost."""


class Scenario(NamedTuple):
    command: str
    targets: list[str]
    passes: int = 3


# What follows a `/` tells apart the sizes of one scenario.
SCENARIOS = {
    "trial": Scenario("loop.stays_home", ALL, 1),
    "start": Scenario("start.answer", ALL, 5),
    "rounds/10": Scenario("loop.rounds 10 500", ALL + FORMATS),
    "rounds/200": Scenario("loop.rounds 200 500", ALL + FORMATS),
    "chunks": Scenario("loop.chunks 2000 3", ALL),
    "crowd": Scenario("loop.crowd 500", ALL, 3),
    "stored": Scenario("stored.turns 200", [*STORING, "bot"], 2),
    "handoff": Scenario("stored.handoff 30", ["bot", "langgraph"]),
    "serve": Scenario("serving.active 200 2", ["bot", "langgraph"], 2),
    "busy": Scenario("serving.beside_busy 500000", ["bot"]),
    "waiting/100": Scenario("serving.waiting 100", ["bot"]),
    "waiting/100000": Scenario("serving.waiting 100000", ["bot"]),
    "long": Scenario("stored.long 5000 300", ["cuecard", "bot"], 1),
    "tools/1": Scenario("loop.rounds 10 500 100", ["cuecard"]),
    "tools/10": Scenario("loop.rounds 10 500 1000", ["cuecard"]),
    "result/1": Scenario("sizes.result 1000000", ["cuecard"]),
    "result/10": Scenario("sizes.result 10000000", ["cuecard"]),
    "mcp/1": Scenario("sizes.mcp_call 1000 100", ["cuecard"], 1),
    "mcp/10": Scenario("sizes.mcp_call 10000 100", ["cuecard"], 1),
    "commands/1": Scenario("commands.start 100", ["bot"]),
    "commands/10": Scenario("commands.start 1000", ["bot"]),
    "records/1": Scenario("sizes.records 10000", ["bot"], 1),
    "records/10": Scenario("sizes.records 100000", ["bot"], 1),
    "markdown/1": Scenario("commands.markdown 500", ["cuecard"], 1),
    "markdown/10": Scenario("commands.markdown 5000", ["cuecard"], 1),
}


class Race(NamedTuple):
    """A figure in which Cuecard is to be `goal` times as good as the best peer. Only a `rate` is better when higher."""

    work: str
    scenario: str
    figure: str
    goal: float
    plain_goal: float | None = None
    """The goal with plain functions as tools, in async and in blocking calls, where it is another."""


RACES = [
    Race("Process start to first answer, ms", "start", "wall", 4),
    Race("CPU per round, 10-round run, ms", "rounds/10", "cpu", 6, 5),
    Race("CPU per round, 200-round run, ms", "rounds/200", "cpu", 20, 16),
    Race("CPU per chunk in a burst, µs", "chunks", "burst", 5),
    Race("CPU per paced chunk, µs", "chunks", "paced", 2.5, 1.5),
    Race("500 at once, conversations/s", "crowd", "rate", 8, 5),
    Race("500 at once, peak MB", "crowd", "memory", 1 / 0.6, 1),
    Race("CPU for stored turn 200, ms", "stored", "late", 10),
    Race("Store after 200 turns, KB", "stored", "size", 1),
    Race("CPU for a three-question handoff, ms", "handoff", "cpu", 5),
    Race("Serving 200 conversations, turns/s", "serve", "rate", 12),
    Race("Serving 200 conversations, p99 ms", "serve", "p99", 5),
]


class Bound(NamedTuple):
    """A figure of Cuecard's that is to be at most `limit` times another. Each is named as `scenario target figure`."""

    work: str
    figure: str
    against: str
    base: str
    limit: float | None = 1.5


def _format(name, variant, rounds):
    figure, base = f"rounds/{rounds} cuecard:{variant} cpu", f"rounds/{rounds} cuecard cpu"
    return Bound(f"CPU per round over {name}, {rounds}-round run, ms", figure, "Chat Completions", base)


def _long(name, target):
    def bound(when, figure, limit=1.5):
        against = "around turn 500", f"long {target} middle"
        return Bound(f"CPU per {name} turn, {when}, ms", f"long {target} {figure}", *against, limit)

    return [
        bound("the last of 5,000", "last"),
        bound("ten after a restart", "restarted"),
        bound("the first of those", "first", None),
    ]


def _waiting(what, figure):
    return Bound(f"100,000 waiting: {what}", f"waiting/100000 bot {figure}", "100", f"waiting/100 bot {figure}")


def _tenfold(work, against, figure):
    return Bound(work, figure.format(10), against, figure.format(1), GROWTH)


BOUNDS = [
    *(_format("Anthropic Messages", "messages", rounds) for rounds in (10, 200)),
    *(_format("Responses", "responses", rounds) for rounds in (10, 200)),
    Bound("CPU for `agentloop` turn 10, ms", "stored bot early", "the Python agent", "stored cuecard early"),
    Bound("CPU for `agentloop` turn 200, ms", "stored bot late", "the Python agent", "stored cuecard late"),
    Bound("Longest wait beside a busy script, ms", "busy bot longest", "that script's turn", "busy bot busy", 0.2),
    _waiting("start to first reply, ms", "start"),
    _waiting("peak MB", "memory"),
    *_long("agent", "cuecard"),
    *_long("`agentloop`", "bot"),
    Bound("CPU per MCP call of 1 KB, ms", "mcp/1 cuecard cpu", "the bare SDK", "mcp/1 cuecard bare", 1.4),
    Bound("CPU per MCP call of 10 KB, ms", "mcp/10 cuecard cpu", "the bare SDK", "mcp/10 cuecard bare", 1.4),
    _tenfold("CPU per round with 1,000 tools, ms", "100", "tools/{} cuecard cpu"),
    _tenfold("CPU for a stored turn with a 10 MB result, ms", "1 MB", "result/{} cuecard cpu"),
    _tenfold("CPU for a task over 100,000 records, ms", "10,000", "records/{} bot cpu"),
    _tenfold("CPU to stream 200 KB of Markdown to a terminal, ms", "20 KB", "markdown/{} cuecard cpu"),
    _tenfold("`cuecard check` with 1,000 dialogs, ms", "100", "commands/{} bot check"),
    _tenfold("`cuecard chat` with 1,000 dialogs, ms", "100", "commands/{} bot chat"),
    Bound("`cuecard --help`, ms", "commands/1 bot help", "`check` with 100 dialogs", "commands/1 bot check", None),
]
