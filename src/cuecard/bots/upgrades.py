"""Whether a waiting conversation can move from one version of a program to another, and moving it."""

from collections.abc import Iterator
from enum import Enum, auto
from functools import cache

from cuecard.interpreter.program import Version
from cuecard.interpreter.state import AgentWait, AnyEntry, Frame, Handoff, Prompting, State, Wait
from cuecard.interpreter.stdlib.llm import read_prompt
from cuecard.language.dependencies import Dependency, definition, dependencies, shape
from cuecard.language.ir import Routine
from cuecard.language.lookahead import same_call


class _Waiting(Enum):
    """What a frame waits for, which decides how much of its version it keeps."""

    ANSWER = auto()
    """Or anything else that ends by itself. What it does next must agree with what it has said."""
    PROMPT = auto()
    """That may last for ever, so it keeps only what it uses itself, and constants that were read before."""
    AGENT = auto()
    """That keeps nothing."""


class Upgrade:
    def __init__(self, old: Version, new: Version) -> None:
        self.old, self.new = old, new
        self._changed_uses = cache(self._find_changed_uses)
        self._counterpart = cache(self._find_counterpart)

    def obstacles(self, state: State) -> list[str]:
        """Each definition that keeps the conversation on the old version, with the reason."""
        found = []
        for frame, waiting in _frames(state):
            name = frame.routine.rpartition(" ")[0].strip()
            if frame.routine not in self.new.program.routines:
                movable = waiting is _Waiting.AGENT and self._counterpart(frame.routine, frame.at)
                if not (movable and self._has_tools(state)):
                    found.append(f"`{name}`, which has changed")
            elif waiting is not _Waiting.AGENT and (use := self._changed_use(frame.routine, waiting, state)):
                found.append(f"`{name}`, which uses {use}, and that has changed")
        return list(dict.fromkeys(found))

    def move(self, state: State) -> None:
        """Put the frames of changed dialogs at the same call in their new versions. There must be no obstacles."""
        for height, frame in enumerate(state.stack, 1):
            if isinstance(frame, Frame) and frame.routine not in self.new.program.routines:
                counterpart = self._counterpart(frame.routine, frame.at)
                assert counterpart
                for answer in state.private:
                    if (answer.height + 1, answer.routine) == (height, frame.routine):
                        answer.routine = counterpart[0]
                frame.routine, frame.at = counterpart
                frame.temporaries = {}

    def _changed_use(self, key: str, waiting: _Waiting, state: State) -> Dependency | None:
        changed = self._changed_uses(key, deep=waiting is _Waiting.ANSWER)
        if waiting is _Waiting.PROMPT and not changed:
            read = {used for name in state.constants_read for used in self._made_of(name)}
            changed = [used for used in self._changed_uses(key, deep=True) if used in read]
        return changed[0] if changed else None

    def _find_changed_uses(self, key: str, *, deep: bool) -> list[Dependency]:
        old, new = self.old, self.new
        return [
            used
            for used in dependencies(old.source, old.program, old.program.routines[key], deep=deep)
            if definition(old.source, old.program, used) != definition(new.source, new.program, used)
        ]

    def _made_of(self, constant: str) -> list[Dependency]:
        """The constant, and whatever it is worked out from."""
        routine = self.old.program.constants.get(constant)
        parts = dependencies(self.old.source, self.old.program, routine, deep=True) if routine else []
        return [Dependency("constant", constant), *parts]

    def _find_counterpart(self, key: str, slot: str) -> tuple[str, str] | None:
        """The key and the slot at which a frame can go on, if exactly one dialog of that name has such a place."""
        old = self.old.program.routines[key]
        candidates = [new for new in self.new.program.routines.values() if _is_namesake(old, new)]
        places = [(new.key, at) for new in candidates if (at := same_call(old, slot, new))]
        return places[0] if len(places) == 1 else None

    def _has_tools(self, state: State) -> bool:
        """Whether the new version has the tools of the running agent's prompt, or a new version of that prompt."""
        agent = next(entry for entry in state.stack if _is_loop(entry))
        assert isinstance(agent, AgentWait)
        if agent.filed and agent.prompt.get("id") in self.new.source.prompts:
            return True
        known = {*self.new.program.declarations, *(("task", name) for name in self.new.tools)}
        known |= {("mcp", name) for name in self.new.settings.mcp}
        return all((kind, name) in known for kind, name in read_prompt(agent.prompt).tools)


def _is_namesake(old: Routine, new: Routine) -> bool:
    """A dialog without a name is known by its head, such as its trigger."""
    if (old.kind, old.name) != (new.kind, new.name):
        return False
    return bool(old.name) or _head(old) == _head(new)


def _head(routine: Routine) -> dict[str, object]:
    return {option: shape(value.steps) for option, value in routine.heads.items()}


def _is_loop(entry: AnyEntry) -> bool:
    return isinstance(entry, AgentWait) and entry.purpose in ("loop", "legacy")


def _frames(state: State) -> Iterator[tuple[Frame, _Waiting]]:
    """Each frame with the nearest wait above it, and those to which a correction could take a handoff back."""
    waiting = _Waiting.ANSWER
    for entry in reversed(state.stack):
        if isinstance(entry, Frame):
            yield entry, waiting
        elif isinstance(entry, Handoff):
            earlier = (frame for answered in entry.answers for frame in answered.frames)
            yield from ((frame, _Waiting.ANSWER) for frame in earlier if isinstance(frame, Frame))
        elif _is_loop(entry):
            waiting = _Waiting.AGENT
        elif isinstance(entry, Wait):
            waiting = _Waiting.PROMPT if isinstance(entry, Prompting) else _Waiting.ANSWER
