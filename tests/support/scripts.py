"""Random Bubblescript programs, and random things for a user and a model to do with them."""

import re
import zlib
from random import Random

from cuecard.errors import ContextOverflowError
from cuecard.testing import call

FILES = {"integrations.yaml": "- {provider: keyvalue_db, alias: db}", "app.yaml": "dev: {include: [legacy_agentloop]}"}
SHARED = """
@agent LLM.prompt(text: "system: {{ a }}", tools: [
  %{type: "task", task: "t0"}, %{type: "dialog", dialog: "d1"}, %{type: "dialog", dialog: "d2"}])
@yes intent(match: "yes", label: "Yes")
declare task t0, description: "t", in: %{type: "object"}, out: %{}
declare dialog d1, description: "d"
declare dialog d2, description: "d"
"""
# Each capital letter stands for something: Expression, Variable, Block, Dialog, Task.
VALUES = ["1", "2.5", '"s"', "nil", ":atom", "a", "b", "_c", "answer", "message", "event.payload", "user.kept", "a[0]"]
EXPRESSIONS = [
    *('"#{E}-#{E}"', "[E, E]", "%{k: E}", "(E + E)", "([E] ++ E)", "(E == E)", "(E && E)", "(E || E)", "(V = E)"),
    *("random([E, E])", "uuid()", "date_now()", "twice(E)", "if(E, do: E, else: E)", "length(E)", "perform(T(n: E))"),
    *('KV.get(@db, "k")', 'LLM.complete(LLM.prompt(text: "Say #{E}")).text'),
]
QUESTIONS = [
    *("ask(E)", 'ask("Pick", expecting: ["red", @yes])', 'ask("Quick", timeout: 30, default: E)'),
    'await(event("go"), timeout: 90)',
]
STATEMENTS = [
    *("V = E", "V = [E]\nV = V + [E]", "V.k = E", "V[1] = E", "unset V.k", "user.kept = E\nremember user.kept"),
    *("forget user", 'KV.put(@db, "k", E)', "tag E", 'emit "go", E, in: 45', "if E do\nB\nelse\nB\nend"),
    *("repeat V in [E, E] do\nB\nend", "repeat 2 do\nB\nif E, do: break\nend", "if E == 1, do: fatal E"),
    *("branch E do\n1 ->\nB\nE ->\nB\nend", "random do\nB\nend", "once do\nB\nafter\nB\nend", "if !E, do: return E"),
]
TALK = [
    *["say string(E)", "say string([a, b, _c])", "V = ask(E)", "invoke D"] * 3,
    *('prompt ["Menu", "More"]', "agentloop(@agent)", "agentloop(@agent)", "agentloop(:legacy, @agent)", "goto D"),
    *("continue", "LLM.compact()", "if !E, do: close", "if !E, do: reset D"),
]
HEADS = ['trigger: "help"', 'event: "go"', 'label: "red"', "__unknown__", "__error__", "__returning__"]
TOP_HEADS = [*HEADS[:5], "__root__", "__closed__", "__timeout__", "attachment: :image", "pre_perform_tool_calls"]


class Writer:
    """A dialog or task only leads to those with a higher number, so that few programs run away."""

    def __init__(self, seed):
        self.random = Random(seed)

    def program(self):
        pick, forms = self.random, [SHARED, "function twice(_x), do: return [_x, _x]"]
        for rank, name in enumerate(["main", "d1", "d2"]):
            inner = [self.form(f"dialog {head}", 2) for head in pick.sample(HEADS, pick.randint(0, 2))]
            forms.append(self.form(f"dialog {name}", rank, *inner))
        forms += [self.form(f"dialog {head}", 2) for head in pick.sample(TOP_HEADS, 3)]
        forms += ['dialog d3, do: say "Leaf"', self.form("task t0", 3), "task t1, do: return _args.n"]
        hooks = ["before: __user_message__", "before: __resolve__", "before: d1", "after: d2", 'event: "go"']
        forms += [self.form(f"task {head}", 3) for head in pick.sample(hooks, 2)]
        return "\n".join(forms + ["@timeout 200"] * pick.randint(0, 1))

    def form(self, head, rank, *inner):
        self.rank = rank
        return "\n".join([f"{head} do", *(self.part("B", 2) for _ in range(3 if rank == 0 else 1)), *inner, "end"])

    def part(self, kind, depth):
        pick, talks = self.random, self.rank < 3
        if kind == "B":
            choices = [one for one in STATEMENTS + TALK * talks if depth > 0 or "\nB" not in one]
            shape = "\n".join(pick.choices(choices, k=pick.randint(1, 2)))
        elif kind == "E":
            shape = pick.choice(EXPRESSIONS + QUESTIONS * talks if depth >= 0 and pick.random() < 0.4 else VALUES)
        else:
            dialogs = [f"d{rank}" for rank in range(self.rank + 1, 4)]
            return pick.choice({"V": ["a", "b", "_c"], "D": dialogs, "T": ["t0", "t1"] if talks else ["t1"]}[kind])
        if kind == "B":  # so that any difference in what ran, or in what was drawn, stays visible
            shape = "trail = trail + [random(1..99)]\n" + shape
        return re.sub(r"\b[EVBDT]\b", lambda found: self.part(found[0], depth - 1), shape)

    def inputs(self, count):
        """Each is the name of a method of `Chat`, with its arguments."""
        typed = [("user", text) for text in ("help", "red", "yes", "hm", "7")]
        return self.random.choices([*typed * 2, ("event", "go", [1]), ("wait", 40), ("wait", 150)], k=count)


def improvise(request):
    """A model whose reply follows from the request alone."""
    said = [message.text for message in request.messages]
    digest = zlib.crc32(repr(said).encode())
    calls = [call("t0", n=1), call("d1"), ["Wait.", call("t0"), call("d2")], ContextOverflowError("full")]
    return calls[digest % 8] if request.tools and digest % 8 < len(calls) else f"Reply {digest}"
