"""What `serve --dev` adds: a view into any conversation, and a bot that follows its files."""

import asyncio
import itertools
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, astuple, replace
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from watchfiles import awatch

from cuecard.actions import RepairAction
from cuecard.bots.bot import Bot, read_bot
from cuecard.bots.build import build
from cuecard.bots.engine import ScriptEngine
from cuecard.conversations.rights import TRUSTED
from cuecard.conversations.service import ConversationService
from cuecard.errors import CuecardError, Diagnostic, NotFoundError
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.privacy import MASK
from cuecard.interpreter.state import AgentWait, Awaiting, Frame, Handoff, Repairing, Requesting
from cuecard.interpreter.values.types import Utterance, Value, plain
from cuecard.language.project.folder import SUFFIXES
from cuecard.messages import Message
from cuecard.middleware import AskModel, Middleware
from cuecard.models import protocol
from cuecard.redaction import map_strings, redact
from cuecard.server.routes import Resuming, json, parsed
from cuecard.storage.conversations import ConversationRow
from cuecard.workers.base import log

KEPT_MESSAGES = 30
KEPT_CHARACTERS = 4000
NEARBY_LINES = 3
SEARCHED_ACTIONS = 500
_AGENTS = {"complete": "LLM.complete", "repair": "repair"}


class _RequestObserver(Middleware):
    """Tells `record` of each request, with its outcome and the seconds that it took."""

    def __init__(self, record: Callable[[protocol.Request, protocol.Reply | Exception, float], None]) -> None:
        self._record = record

    async def model_request(self, request: protocol.Request, proceed: AskModel) -> protocol.Reply:
        started = time.perf_counter()
        try:
            reply = await proceed(request)
        except Exception as error:
            self._record(request, error, time.perf_counter() - started)
            raise
        self._record(request, reply, time.perf_counter() - started)
        return reply


class Inspector:
    """`watch` is the bot's folder or file."""

    def __init__(self, service: ConversationService, watch: str | Path | None, kept_requests: int) -> None:
        host = service.host
        service.middleware.append(lambda id: _RequestObserver(partial(self._record, id)))
        self._service, self._path = service, Path(watch or "").resolve()
        # A lone script is watched through its folder, since many editors save by replacing the file.
        self._folder = self._path if self._path.is_dir() else self._path.parent
        self._reloading = host if watch and isinstance(host, Bot) else None
        self._requests: deque[tuple[str, dict[str, Any]]] = deque(maxlen=kept_requests)
        self._numbers = itertools.count(time.time_ns() // 1000)  # so that they keep rising after a restart
        self._problems: list[dict[str, str]] = []
        self._secrets: dict[str, str] = {}
        self._loaded = "Reloads when you save" if self._reloading else ""
        if isinstance(host, Bot):
            version = host.versions.current
            self._problems = _shown(build(version.source.files, version.settings, version.tools)[1])
            self._secrets = version.secrets
        page = StaticFiles(directory=Path(__file__).with_name("web") / "inspector", html=True)
        self.routes = [Route("/conversations/{id}", self._describe), Mount("", page)]

    async def run(self, stop: asyncio.Event) -> None:
        """Reload the bot at each save, until `stop`."""
        await (self._follow(self._reloading, stop) if self._reloading else stop.wait())

    async def _follow(self, bot: Bot, stop: asyncio.Event) -> None:
        path, folder = self._path, self._folder

        def matters(_: object, file: str) -> bool:
            return file.lower().endswith((*SUFFIXES, ".py")) if folder == path else Path(file) == path

        async for _ in awatch(folder, watch_filter=matters, recursive=folder == path, stop_event=stop):
            try:
                version, problems = await asyncio.to_thread(read_bot, path)
                if version:
                    bot.versions.current = version
                    self._loaded = f"Reloaded at {time.strftime('%X')}"
                    self._secrets = version.secrets
                self._problems = _shown(problems)
            except CuecardError as error:
                self._problems = [{"severity": "error", "text": str(error)}]
            log.info("%s", "\n".join(problem["text"] for problem in self._problems) or "the bot is reloaded")

    def _record(self, id: str, request: protocol.Request, outcome: protocol.Reply | Exception, seconds: float) -> None:
        kept = [*request.messages[:1], *request.messages[1:][1 - KEPT_MESSAGES :]]
        entry = {
            "number": next(self._numbers),
            "model": request.model,
            "messages": list(map(self._said, kept)),
            "omitted": len(request.messages) - len(kept),
            "tools": [tool.name for tool in request.tools],
            "seconds": seconds,
        }
        if isinstance(outcome, Exception):
            entry["error"] = self._masked(str(outcome) or repr(outcome))
        else:
            entry |= {"reply": self._said(outcome.message), "usage": outcome.usage and asdict(outcome.usage)}
        self._requests.append((id, entry))

    def _said(self, message: Message) -> Any:
        calls = [f"{call.name}({call.arguments})" for call in message.calls]
        return self._masked({"role": message.role, "text": message.text, "calls": calls})

    def _masked(self, data: Any) -> Any:
        """JSON data without `env` values and tokens, and with long texts cut short."""

        def shown(text: str) -> str:
            text = redact(text, self._secrets.values())
            return f"{text[:KEPT_CHARACTERS]}…" if len(text) > KEPT_CHARACTERS else text

        return map_strings(data, shown)

    async def _describe(self, request: Request) -> Response:
        id, after = request.path_params["id"], parsed(dict(request.query_params), Resuming).after
        try:
            engine = await self._service.load(await self._service.find(TRUSTED, id))
        except NotFoundError:
            engine = None
        program = self._loaded
        seen: dict[str, Any] = {"floor": {"detail": "There is no conversation."}, "stack": [], "variables": {}}
        seen["repairs"] = []
        if isinstance(engine, ScriptEngine):
            machine = engine.machine
            seen = {"floor": _floor(engine), "stack": [*_stack(machine)][::-1], "variables": _variables(machine)}
            seen = machine.masked(seen) | {"repairs": await self._repairs(engine.work.row)}
            if machine.version is not engine.resources.versions.current:
                program += "; this conversation is finishing on an earlier version"
        elif engine:
            seen["floor"] = {"holder": "model", "detail": "The agent has the floor."}
        requests = [entry for of, entry in list(self._requests) if engine and of == id and entry["number"] > after]
        return json(self._masked(seen | {"problems": self._problems}) | {"program": program, "requests": requests})

    async def _repairs(self, row: ConversationRow) -> list[dict[str, Any]]:
        actions = await self._service.actions(row, row.action_count - SEARCHED_ACTIONS, row.action_count)
        return [action.payload.to_dict() for action in actions if isinstance(action, RepairAction)]


def _shown(problems: list[Diagnostic]) -> list[dict[str, str]]:
    return [{"severity": problem.severity, "text": str(problem)} for problem in problems]


def _floor(engine: ScriptEngine) -> dict[str, str]:
    stack, status = engine.machine.stack, engine.status()
    if status.closed:
        return {"detail": "The conversation has ended.", "failure": status.failure}
    top = stack[-1] if stack else None
    if isinstance(top, Requesting | Awaiting):
        doing = f"waits for {f'the event {top.event}' if isinstance(top, Awaiting) else f'its {top.service} request'}"
    else:
        doing = "is working" if engine.busy else "waits for the user"
    if isinstance(top, Repairing):
        return {"holder": "model", "detail": "The model is deciding on a reply that the dialog could not use."}
    if isinstance(top, AgentWait) and top.purpose != "complete":
        return {"holder": "model", "detail": f"The model has the floor, and {doing}."}
    if handoffs := [entry.name for entry in stack if isinstance(entry, Handoff)]:
        return {"holder": "handoff", "detail": f"The model handed the floor to {handoffs[-1]}, which {doing}."}
    return {"holder": "script", "detail": f"The script has the floor, and {doing}."}


def _stack(machine: Machine) -> Iterator[dict[str, Any]]:
    for height, entry in enumerate(machine.stack, 1):
        if isinstance(entry, Frame):
            routine = machine.program.routines[entry.routine]
            place = Machine(machine.version, replace(machine.state, stack=machine.stack[:height]), 0).place
            file, line, _ = astuple(place or routine.place)
            first = max(routine.place.line, line - NEARBY_LINES)
            source = machine.version.source.files[file].split("\n")[first - 1 : line + NEARBY_LINES]
            where = {"file": file, "line": line, "first": first, "source": source}
            yield {"kind": routine.kind, "name": routine.name} | where
        elif isinstance(entry, AgentWait):
            yield {"kind": "agent", "name": _AGENTS.get(entry.purpose, "agentloop")}
        elif isinstance(entry, Handoff):
            yield {"kind": "handoff", "name": entry.name}


def _variables(machine: Machine) -> dict[str, Any]:
    """The innermost frame's own, then the globals."""
    own = next((entry.locals for entry in reversed(machine.stack) if isinstance(entry, Frame)), {})
    return {name: _shown_value(value) for name, value in (own | machine.state.variables | own).items()}


def _shown_value(value: Value) -> Any:
    return MASK if isinstance(value, Utterance) and value.get("private") else plain(value)
