"""Starting a conversation, and taking in its messages, events and uploads."""

from functools import reduce

from msgspec.structs import astuple, replace

from cuecard.inputs import Input, MessageInput
from cuecard.interpreter import matching, privacy, repair
from cuecard.interpreter.effects import Redact
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.routing import notify, offer_upload
from cuecard.interpreter.state import Accept, Asking, Frame, Prompting, Question, Repairing, Resolve
from cuecard.interpreter.stdlib import answers
from cuecard.interpreter.stdlib.flow import give_up
from cuecard.interpreter.stdlib.remember import restore
from cuecard.interpreter.timers import postpone_expiry
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.ownership import Ownership
from cuecard.interpreter.values.paths import written
from cuecard.interpreter.values.types import Value, text
from cuecard.language.ir import Apply, Jump, Next, Return
from cuecard.language.nodes import Name, walk
from cuecard.payloads import MessagePayload

HEARD_MESSAGES = 5
MAX_HEARD_CHARACTERS = 1000
_BUILDS_PROMPT = ("LLM.prompt", "%template")


def begin(machine: Machine) -> None:
    """Start afresh at `main`, keeping only what is remembered of the user and what is scheduled."""
    state = machine.state
    user = {"id": state.user_id, "user_id": state.user_id, "frontend": state.frontend, "locale": state.locale}
    user["timezone"] = state.timezone or machine.version.source.bot["timezone"]
    state.variables.clear()
    state.variables |= {"user": user, "conversation": {"g": state.conversation_id, "tags": []}}
    restore(machine, state.remembered)
    state.heard, state.private = state.heard[-1:], []
    state.running, state.failure, state.visits = True, "", {}
    state.renew_limits()
    state.transcript_start, state.summary = state.actions, ""
    postpone_expiry(machine)


def start_main(machine: Machine) -> None:
    if main := machine.find("dialog", "main"):
        machine.start(main)
    machine.start_root()


def receive(machine: Machine, input: Input) -> None:
    state, payload, kind = machine.state, input.payload.to_dict(), input.type.removeprefix("user_")
    shown = _protect(machine, input) if isinstance(input, MessageInput) else None
    machine.act(input.type, shown.to_dict() if shown else payload, sender="user", input=input.id)
    if isinstance(input, MessageInput) and not shown and len(input.payload.text) <= MAX_HEARD_CHARACTERS:
        state.heard = [*state.heard, input.payload.text][-HEARD_MESSAGES:]
    if state.idle and kind != "event":
        return _open(machine, kind, payload, state.actions - 1)
    state.renew_limits()
    if state.running:
        postpone_expiry(machine)
    if kind == "event":
        return notify(machine, payload)
    if kind != "message":
        state.variables[kind] = payload
        machine.overhear("User", _described(kind, payload))
        return offer_upload(machine, kind, early=is_early(machine, input))
    machine.overhear("User", shown.text if shown else payload["text"])
    return _hear(machine, payload | {"private": True} if shown else payload, early=is_early(machine, input))


def _protect(machine: Machine, input: MessageInput) -> MessagePayload | None:
    """If this is a reply to a private question, keep it private, and give what may be stored of it."""
    state, sent = machine.state, input.payload
    question = next((one for one in reversed(state.stack) if isinstance(one, Question)), None)
    if not (isinstance(question, Asking) and privacy.is_private(question)) or _is_way_out(machine, question, sent):
        return None
    paths = privacy.password_fields(question.expecting)
    if sent.data is not None and not question.private:
        data, secrets = sent.data, []
        for path in paths:
            if (secret := reduce(read, path, data)) is not None:
                data = written(data, path, privacy.MASK, Ownership(), machine.limits)
                secrets.append(secret)
        privacy.keep_private(state, secrets)
        shown = replace(sent, text=privacy.masked(state, sent.text), data=data)
    else:
        answer: Value = answers.read_answer(machine, question, matching.utterance(**sent.to_dict())) or {}
        values = [sent.text, answer.get("text"), sent.data, answer.get("data"), *answer.get("captures", {}).values()]
        values += [field for one in values if type(one) is dict for field in one.values()]
        privacy.keep_private(state, [one for one in values if text(one) not in answers.choices(question)])
        shown = MessagePayload(privacy.MASK)
    machine.effects.append(Redact(replace(input, payload=shown)))
    return shown


def _is_way_out(machine: Machine, question: Asking, sent: MessagePayload) -> bool:
    """Whether a reply to a private question plainly cancels, or asks about it, and so can go to the model."""
    from cuecard.understanding.interruptions import interruption

    if not repair.open_question(machine) or sent.data is not None or any(map(str.isdigit, sent.text)):
        return False
    kind = interruption(sent.text, machine.locale)
    if question.expecting is None:  # a password may well look like a question
        return kind == "cancellation"
    is_unclear = answers.read_answer(machine, question, matching.utterance(sent.text)) is None
    return is_unclear and (kind == "cancellation" or (kind == "question" and " " in sent.text.strip()))


def _described(kind: str, upload: dict[str, Value]) -> str:
    """An upload in a handoff's transcript. Its address is left out, since that may be the whole file."""
    if kind == "location":
        return f"(sends the location {upload['lat']}, {upload['lon']})"
    return f"(sends an attachment of type {upload['type']}) {upload.get('caption', '')}".strip()


def _open(machine: Machine, kind: str, payload: dict[str, Value], transcript_start: int) -> None:
    """Start with an input, which answers no question, as none has been asked."""
    state = machine.state
    begin(machine)
    state.opening, state.transcript_start = kind, transcript_start
    state.variables[kind] = matching.utterance(**payload) if kind == "message" else payload
    start_main(machine)
    if kind == "message":
        machine.start_hooks("before __user_message__")


def _hear(machine: Machine, payload: dict[str, Value], *, early: bool) -> None:
    machine.state.variables["message"] = matching.utterance(**payload)
    machine.push(Accept(early))
    machine.start_hooks("before __user_message__")


def is_early(machine: Machine, input: Input) -> bool:
    """Whether its sender had not been shown the open question."""
    match machine.stack[-2:]:
        case [*_, Question() as question] | [Question() as question, Repairing()]:
            return input.seen < question.asked
    return False


def has_waiting(machine: Machine) -> bool:
    """Whether input that had to wait can now be taken up: the first for `main`, or a message for the agent."""
    state = machine.state
    return bool(state.opening or (state.early and (not state.handoff or repair.open_question(machine))))


def release_waiting(machine: Machine) -> None:
    state = machine.state
    if state.opening:
        _offer_opening(machine)
    elif state.idle:
        _open(machine, "message", state.early.pop(0), state.actions)
    else:
        state.renew_limits()
        _hear(machine, state.early.pop(0), early=bool(state.stack) and isinstance(state.stack[-1], Question))


def _offer_opening(machine: Machine) -> None:
    """The first input answers no question. It goes to the triggers, and a greeting stands in for `__unknown__`."""
    state = machine.state
    kind, state.opening = state.opening, ""
    if not state.running:
        return
    if kind != "message":
        if not state.stack:
            offer_upload(machine, kind)
    elif not state.stack or isinstance(state.stack[-1], Prompting):
        is_silent = not state.stack and state.actions <= state.transcript_start + 1
        machine.push(Resolve(fallback=is_silent, early=bool(state.stack), opening=True))
        machine.start_hooks("before __resolve__")
    elif _only_invites(machine):
        from cuecard.understanding.greetings import is_greeting

        if not is_greeting(text(state.variables.get("message")), machine.locale):
            give_up(machine)


def _only_invites(machine: Machine) -> bool:
    """Whether the open question, such as "How can I help?", only waits for the user before an `agentloop`."""
    match machine.stack[-2:]:
        case [Frame() as frame, Asking(expecting=None, private=False)]:
            routine = machine.program.routines[frame.routine]
            asking, *later = routine.steps[routine.calls[frame.at] :]
        case _:
            return False
    if isinstance(asking, Apply) and asking.wanted:
        return False
    for step in later:
        if any(isinstance(node, Name) and node.name == "answer" for node in walk(astuple(step))):
            return False
        if isinstance(step, Apply) and step.name == "agentloop":
            return True
        if isinstance(step, Jump | Next | Return) or (isinstance(step, Apply) and step.name not in _BUILDS_PROMPT):
            return False
    return False
