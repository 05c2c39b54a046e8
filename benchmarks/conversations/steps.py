"""A conversation that is a fixed list of steps.

A step has what the user will `say`, and what must follow: the `task` that is called, `with` which argument; or the
`dialog` that takes over, and the user's `answers` to it; or that the conversation `ends`; or else no tool. Unless it
ends, the model must then speak, matching the regex `shows`. After a dialog, and where it `shows` something without a
task, it must ask a question and give no figure.
"""

import re

from customer import question_in

ENDINGS = {"goodbye", "wrap_up", "done"}
REFUND_QUESTIONS = ["order", "reason", "confirm"]


def follow(chat, steps):
    """The verdict, and its reason."""
    for step in steps:
        if reason := _fault(chat, step):
            return "unfinished", reason
    return "right", ""


def _fault(chat, step):
    """What went wrong in a step, if anything."""
    events = chat.send(step["say"])
    calls = [event for event in events if event.type == "tool_call"]
    if len(calls) > 1 and calls[0].name == "knowledge_search":  # it found nothing, so the model went on to a tool
        del calls[0]
    expected = "an ending" if step.get("ends") else step.get("task") or step.get("dialog")
    if ["an ending" if call.name in ENDINGS else call.name for call in calls] != ([expected] if expected else []):
        return f"expected {expected or 'no tool'}"
    if "with" in step and [str(value).lower() for value in calls[0].arguments.values()] != [str(step["with"])]:
        return f"expected the argument {step['with']}"
    for number, answer in enumerate(step.get("answers", ())):
        if expected == "refund" and question_in(chat.script_text)[0] in REFUND_QUESTIONS[number + 1 :]:
            continue  # the dialog took this answer from the opening message
        if any(event.type in ("text", "tool_result") for event in events):
            return "the dialog ended early"
        events = chat.send(answer)
    if chat.closed != step.get("ends", False):
        return "the conversation is closed" if chat.closed else "the conversation is still open"
    said = "".join(event.text for event in events if event.type == "text")
    if not chat.closed and not re.search(step.get("shows", r"\w"), said, re.IGNORECASE):
        return f"the model's answer lacks {step.get('shows', 'words')}"
    asks = "dialog" in step or ("shows" in step and "task" not in step)
    if asks and not re.fullmatch(r"\D*\?\D*", said):
        return "expected a question without figures"
    return None
