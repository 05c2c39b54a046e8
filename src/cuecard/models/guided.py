"""Tool calls for a small model that cannot make them itself, as three questions that it can answer.

Which intent does the user's message have? What are that tool's arguments? Given its result, what is the answer?
Each question's prompt keeps its start from turn to turn, so that a server's prompt cache serves it. The wordings are
tuned with benchmarks/conversations.
"""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeAlias

from msgspec.structs import replace

from cuecard.events import Emit
from cuecard.messages import CUE, Message, Reasoning, ToolCall, ToolSpec, Usage, new_call_id, parse_object
from cuecard.models.protocol import Reply, Request
from cuecard.text import extract_json
from cuecard.words import words

Send: TypeAlias = Callable[[Request, Emit | None], Awaitable[Reply]]

ORIGIN = "guided"
"""Marks an answer that asks for a tool's missing arguments, with the tool's name as its data."""
RECALLED_MESSAGES = 3
TERSE_WORDS = 3

GENERAL_INTENTS = {
    "goodbye": "The user is done: says goodbye, is leaving, says no, or has all that they need",
    "acknowledgement": "A bare ok, thanks or praise, with no sign of being done",
    "smalltalk": "A greeting, or chat about something else",
}
EXAMPLES = {
    "Hey, how are you?": "smalltalk",
    "No thanks, that is everything.": "goodbye",
    "Thanks a lot.": "acknowledgement",
    "nope, I am fine now": "goodbye",
    "That was it, thank you.": "goodbye",
    "Lovely.": "acknowledgement",
    "no, thanks a lot": "goodbye",
    "No idea.": "smalltalk",
    "Well, I have to get going.": "goodbye",
    "I have all I need.": "goodbye",
    "Hold on, there is something else.": "smalltalk",
    "nothing else, thanks": "goodbye",
    "Got that.": "acknowledgement",
    "All sorted, thanks.": "goodbye",
    "Speak soon.": "goodbye",
    "No.": "goodbye",
}
AFTER_RESULT = "Result of {call}: {result}\nAnswer briefly, using only this result."
AFTER_FAILURE = "{call} failed: {result}\nTell me briefly that it did not work."
AFTER_HANDOFF = "That is finished. Ask the user whether there is anything else that you can help with."
ON_MISSING = "You cannot help yet. Ask me, in one short question, for: {wanted}"

NUMBERS = dict(zip(re.findall(r"\w+", "one two three four five six seven eight nine"), "123456789", strict=True))
SPEAKER = re.compile(r"^(Bot|User): ", re.MULTILINE)
# Asked which tool suits a goodbye, a small model picks one even if none does, so this is read from the descriptions.
ENDING = re.compile(
    r"good-?bye|farewell|needs? nothing (else|more)"
    r"|\b(end|close|finish|stop)\w*[ _](of )?(the |this )?(conversation|chat)"
    r"|(conversation|chat) (is|has) (over|ended|finished|done|complete)",
    re.IGNORECASE,
)


async def guided_reply(send: Send, request: Request, emit: Emit | None = None) -> Reply:
    """Answer as a model with tool calling would, with at most one call for each message of the user."""
    guide, last = _Guide(send, request, emit), request.messages[-1]
    from_user = last.role == "user" and last.text != CUE.text
    reply = await (guide.respond() if request.tools and from_user else guide.answer())
    return replace(reply, usage=guide.usage)


class _Guide:
    def __init__(self, send: Send, request: Request, emit: Emit | None) -> None:
        self._send, self._emit = send, emit
        self._request = replace(request, tools=(), temperature=request.temperature or 0)
        self._tools = {tool.name: tool for tool in request.tools}
        self._said = [message.text for message in request.messages if message.role == "user"][-RECALLED_MESSAGES:]
        self.usage: Usage | None = None

    async def respond(self) -> Reply:
        if not (tool := await self._choose()):
            return await self.answer()
        arguments = await self._extract(tool, self._said[-1])
        if _missing(tool, arguments) and len(self._said) > 1:
            arguments = await self._extract(tool, "\n".join(self._said)) | arguments
        if missing := _missing(tool, arguments):
            reply = await self.answer(ON_MISSING.format(wanted="; ".join(_described(tool, name) for name in missing)))
            return replace(reply, message=replace(reply.message, reasoning=Reasoning(ORIGIN, tool.name)))
        call = ToolCall(new_call_id(), tool.name, json.dumps(arguments, ensure_ascii=False))
        return Reply(Message("assistant", calls=(call,)), "tool_calls", model=self._request.model)

    async def answer(self, note: str = "") -> Reply:
        messages = _as_plain_text(self._request.messages)
        if note:
            _add_note(messages, note)
        return await self._ask(replace(self._request, messages=messages), self._emit)

    async def _choose(self) -> ToolSpec | None:
        intent = await self._classify()
        if intent == "goodbye":
            endings = [tool for tool in self._tools.values() if ENDING.search(f"{tool.name} {tool.description}")]
            return self._tools.get(intent) or (endings[0] if len(endings) == 1 else None)
        tool, awaited = self._tools.get(intent), self._tools.get(_awaited(self._request.messages))
        terse = len(self._said[-1].split()) <= TERSE_WORDS  # a bare value says nothing of the tool that it is for
        return awaited if awaited and (terse or not tool) else tool

    async def _classify(self) -> str:
        own = {name: tool.description or name for name, tool in self._tools.items()}
        intents = own | {name: meaning for name, meaning in GENERAL_INTENTS.items() if name not in own}
        listed = "".join(f"- {name}: {meaning}\n" for name, meaning in intents.items())
        prompt = [Message("system", f"Classify the user's message as one of these intents:\n{listed}Answer in JSON.")]
        examples = EXAMPLES | {meaning: name for name, meaning in own.items()} | _previous_call(self._request.messages)
        for text, intent in examples.items():
            prompt += [Message("user", text), Message("assistant", json.dumps({"intent": intent}))]
        schema = {"type": "object", "properties": {"intent": {"enum": list(intents)}}, "required": ["intent"]}
        return str((await self._fill(schema, [*prompt, Message("user", self._said[-1])])).get("intent"))

    async def _extract(self, tool: ToolSpec, text: str) -> dict[str, Any]:
        """The arguments that `text` gives, without any that the model made up."""
        if not (properties := tool.parameters.get("properties")):
            return {}
        listed = "".join(f"- {name}: {_described(tool, name)}\n" for name in properties)
        task = f"{tool.name}: {tool.description}\nExtract its arguments from the user's message:\n{listed}"
        found = await self._fill(tool.parameters, [Message("system", f"{task}Answer in JSON."), Message("user", text)])
        said = _words_and_numbers(text)
        return {name: value for name, value in found.items() if _is_given(value, properties.get(name), said)}

    async def _fill(self, schema: dict[str, Any], prompt: list[Message]) -> dict[str, Any]:
        question = replace(self._request, messages=prompt, output_schema=schema, temperature=0, max_tokens=None)
        reply = await self._ask(question, None)
        return parse_object(extract_json(reply.message.text)) or {}

    async def _ask(self, request: Request, emit: Emit | None) -> Reply:
        reply = await self._send(request, emit)
        if reply.usage:
            self.usage = (self.usage or Usage()) + reply.usage
        return reply


def _previous_call(messages: Sequence[Message]) -> dict[str, str]:
    """The user's message before the latest and the tool that it led to, which a follow-up may leave unsaid.

    A call without arguments has no follow-ups, and showing it would only draw the model into repeating it.
    """
    name = ""
    for message in reversed(messages[:-1]):
        if message.role == "user":
            return {message.text: name} if name else {}
        name = next((call.name for call in message.calls if call.parsed()), name)
    return {}


def _awaited(messages: Sequence[Message]) -> str:
    """The name of the tool whose arguments the latest answer asked for, if it did."""
    mark = next((message.reasoning for message in reversed(messages) if message.role == "assistant"), None)
    return str(mark.data) if mark and mark.origin == ORIGIN else ""


def _described(tool: ToolSpec, parameter: str) -> str:
    match tool.parameters.get("properties", {}).get(parameter):
        case {"description": str(description)} if description:
            return description
    return parameter


def _missing(tool: ToolSpec, arguments: dict[str, Any]) -> list[str]:
    return [name for name in tool.parameters.get("required", ()) if name not in arguments]


def _words_and_numbers(text: str) -> set[str]:
    """A number counts by itself, even in "3pm", "1,200" or "three"."""
    text = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    found = set(words(re.sub(r"\d+", r" \g<0> ", text)))
    return found | {NUMBERS[word] for word in found & NUMBERS.keys()}


def _is_given(value: Any, schema: object, said: set[str]) -> bool:
    """Whether the user said all the numbers of a free value, and most of its words."""
    among_options = re.search(r'"(enum|const|\$ref)":', json.dumps(schema))
    if among_options or type(value) not in (str, int, float):
        return True
    needed = _words_and_numbers(str(value).removesuffix(".0"))
    return 2 * len(needed & said) > len(needed) and not any(map(str.isdigit, needed - said))


def _as_plain_text(history: Sequence[Message]) -> list[Message]:
    """The history for a chat template that knows no tools: a result is a note in the user's turn.

    The transcript of a handoff becomes turns, since a small model that reads one as a note misreports how it ended.
    """
    calls = {call.id: f"{call.name} {call.arguments}" for message in history for call in message.calls}
    plain: list[Message] = []
    for message in history:
        if message.role != "tool":
            plain += [Message(message.role, message.content)] if message.content else []
        elif SPEAKER.match(message.text):
            _, *parts = SPEAKER.split(message.text)
            lines = zip(parts[::2], parts[1::2], strict=True)
            plain += [Message("user" if who == "User" else "assistant", text.strip()) for who, text in lines]
            _add_note(plain, AFTER_HANDOFF)
        else:
            note = AFTER_FAILURE if message.failed else AFTER_RESULT
            _add_note(plain, note.format(call=calls.get(message.call_id, "a tool"), result=message.text))
    return plain


def _add_note(messages: list[Message], note: str) -> None:
    said = messages.pop().text if messages and messages[-1].role == "user" else ""
    messages.append(Message("user", f"{said}\n\n[{note}]".lstrip()))
