"""Reading a bot's figures, and scripted replies whose tokens are known."""

import msgspec

from cuecard.insights.figures import OUTCOMES
from cuecard.insights.report import Query, report
from cuecard.messages import Message, ToolCall, Usage, with_unique_ids
from cuecard.models.protocol import Reply

LOOP = """
dialog main, do: agentloop(LLM.prompt(text: "system: Help.", tools: [%{type: "dialog", dialog: "bye"}]))
declare dialog bye, description: "End"
dialog bye, do: continue
"""


def billed(line, prompt=1000, completion=100, cached=400, model="gpt-4o"):
    """By default $0.003: a million tokens of gpt-4o cost $2.50 in a prompt, $1.25 cached, and $10 in a completion."""
    message = Message("assistant", calls=(line,)) if isinstance(line, ToolCall) else Message("assistant", line)
    finish = "tool_calls" if message.calls else "stop"
    return Reply(with_unique_ids(message), finish, Usage(prompt, completion, cached), model=model)


def figures(host, later=3600, **query):
    """As JSON, so many seconds from now."""
    return msgspec.to_builtins(report(host.database, host.owner, Query(**query), host.clock() + later))


def outcomes(found):
    assert sum(found[name] for name in OUTCOMES) == found["conversations"]
    return {name: found[name] for name in OUTCOMES if found[name]}


def funnels(found):
    """Without the counts that are 0."""
    return {
        (funnel["dialog"], one["question"]): {
            step: count for step, count in one.items() if count and step != "question"
        }
        for funnel in found["funnels"]
        for one in funnel["questions"]
    }


def texts(listed):
    return [(one["text"], one["count"], [example["conversation"] for example in one["examples"]]) for one in listed]
