"""The driver: it stores what the interpreter decides, then does what the interpreter waits for."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from cuecard import tracing
from cuecard.bots import requests
from cuecard.bots.agent_run import AgentRun
from cuecard.conversations.runner import Status, Writer
from cuecard.errors import ContextOverflowError, OutputError, ProviderError, ScriptRuntimeError
from cuecard.events import Acted, Called, Emit, Returned
from cuecard.interpreter import handoff, inputs, timers
from cuecard.interpreter.effects import Effect, Forward, Log, Put
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.state import AgentWait, Handoff, Requesting, State, TaskTool, ToolRun, with_values
from cuecard.interpreter.stdlib.remember import REMEMBERED, catch_up
from cuecard.interpreter.values.serialize import pack, unpack
from cuecard.interpreter.values.types import measure
from cuecard.storage import inbox, kv, programs, scopes
from cuecard.storage.conversations import UnitOfWork
from cuecard.storage.database import Connection
from cuecard.storage.inbox import Input

if TYPE_CHECKING:
    from cuecard.bots.bot import Bot

log = logging.getLogger("cuecard.script")


class ScriptEngine(Writer):
    machine: Machine

    def __init__(self, bot: Bot, work: UnitOfWork, emit: Emit | None = None) -> None:
        super().__init__(work, emit)
        self.bot = bot
        self._unreported: list[Effect] = []
        self._agent_run: AgentRun | None = None

    async def load(self) -> None:
        """Take up the stored state, on the newest version of the program that it can run."""
        state = self.work.decode(self.work.row.state, State)
        version = await self.bot.versions.suiting(state)
        self.machine = Machine(version, with_values(state, partial(unpack, secrets=version.secrets)), self.bot.clock())
        self._agent_run, self._tool_runs = None, self._open_tool_runs()

    async def settle(self, until: int, *, start: bool = False) -> None:
        await self._upgrade()
        waiting, state, began = await self._fetch(until), self.machine.state, self.bot.clock()
        # A first message or upload starts `main` by itself, as it is received.
        opened_by_event = waiting and waiting[0].type == "user_event" and not state.variables
        opened_by_caller = start and not waiting and state.idle
        if opened_by_event or opened_by_caller:
            async with self.advancing():
                inputs.begin(self.machine)
                inputs.start_main(self.machine)
        while True:
            await self.bot.between_steps(self)
            if entry := self.busy:
                await self._serve(entry)
                continue
            await self._upgrade()
            if inputs.has_early(machine := self.machine):
                async with self.advancing():
                    inputs.release_early(machine)
            elif self._timer_is_due(waiting[0].time if waiting else None, began):
                async with self.advancing():
                    timers.fire_timer(machine)
            elif waiting:
                self.work.row.inputs_handled += 1
                async with self.advancing():
                    inputs.receive(machine, waiting.pop(0))
            else:
                self._agent_run = None  # it refers to the driver, and the cycle would keep both in memory
                return await self.commit()

    def _timer_is_due(self, next_input: float | None, began: float) -> bool:
        """Timers and inputs take their turns by time. A long one that ripens during this call is left for the next."""
        if (due := timers.next_timer(self.machine)) is None:
            return False
        return due <= (next_input or (self.bot.clock() if timers.is_brief(self.machine) else began))

    @property
    def busy(self) -> AgentWait | Requesting | None:
        """What the conversation waits for, if that is work for the driver."""
        match self.machine.stack[-1:]:
            case [Requesting() as entry]:
                return entry
            case [AgentWait() as agent] if agent.inbound or agent.progress is None or agent.progress.turn:
                return agent
        return None

    @asynccontextmanager
    async def advancing(self) -> AsyncIterator[None]:
        """Let the block change the state, then run the script until something waits."""
        self.machine.time = self.bot.clock()
        with self.machine.catching():
            yield
        for _ in self.machine.advance():
            # Other conversations get their turn. `asyncio.sleep(0)` would not do: the store's thread needs the GIL,
            # and gets it only while this thread waits.
            await asyncio.to_thread(lambda: None)

    async def _serve(self, entry: AgentWait | Requesting) -> None:
        try:
            if isinstance(entry, AgentWait):
                if not self._agent_run or self._agent_run.entry is not entry:
                    self._agent_run = AgentRun(self, entry)
                await self._agent_run.step()
            else:
                result = await requests.serve(self, entry)
                async with self.advancing():
                    measure(result)
                    self.machine.finish(result)
        except ScriptRuntimeError:
            async with self.advancing():
                raise
        except (ProviderError, OutputError) as error:
            # With no handler in the script, an outage should cost nothing: the turn stays as it is, to be tried again.
            lasting = isinstance(error, ContextOverflowError | OutputError)
            if not lasting and not handoff.is_handled(self.machine, entry):
                raise
            async with self.advancing():
                handoff.model_failed(self.machine, entry, str(error))

    async def _fetch(self, until: int) -> list[Input]:
        """The inputs to handle. The user's record is read with them, since other conversations write to it too."""
        row, scope, now = self.work.row, self.scope(personal=True), self.bot.clock()

        def read(connection: Connection) -> tuple[list[bytes], list[tuple[str, bytes]]]:
            bodies = self.work.read(connection, "inbox", row.inputs_handled, min(until, row.input_count))
            return bodies, kv.items(connection, scope, now, REMEMBERED + "%")

        bodies, record = await self.bot.database.run(read, write=False)
        catch_up(self.machine, {key.removeprefix(REMEMBERED): value.decode() for key, value in record})
        return [self.work.decode(body, Input) for body in bodies]

    async def _upgrade(self) -> None:
        """Move to the newest version as soon as nothing that has changed is on the stack."""
        old = self.machine
        if old.version is not (version := await self.bot.versions.suiting(old.state)):
            self.machine, self._agent_run = Machine(version, old.state, old.time), None
            self.machine.effects = old.effects
        if old.state.program != version.digest:
            old.state.program = version.digest
            self.work.add_write(partial(programs.put, digest=version.digest, files=version.source.files))
            handoff.follow_prompt_files(self.machine)

    def scope(self, personal: bool) -> str:
        row = self.work.row
        return scopes.personal(self.bot.name, row.user_id, row.id) if personal else scopes.shared(self.bot.name)

    async def actions(self, start: int) -> list[dict[str, Any]]:
        self._stage_effects()
        return await self.work.actions(start)

    def status(self) -> Status:
        state = self.machine.state
        closed = bool(state.variables) and state.idle
        return Status(True, closed, state.failure, self.work.row.wake_at, state.variables)

    async def commit(self) -> None:
        """Store the state with its effects. Only then does anyone hear of them."""
        state = self._packed()
        self._stage_effects()
        self.work.row.wake_at = 0 if self.busy else timers.next_timer(self.machine)
        effects, self._unreported = self._unreported, []
        await self.work.commit(state)
        self._trace_tools(effects)
        for effect in effects:
            if isinstance(effect, Log):
                log.log(effect.level, "%s", effect.text)
            elif not isinstance(effect, Put | Forward):
                self.report(effect)

    def _open_tool_runs(self) -> dict[str, ToolRun]:
        return {entry.call_id: entry for entry in self.machine.stack if isinstance(entry, ToolRun)}

    def _trace_tools(self, effects: list[Effect]) -> None:
        """Give a span to each task or dialog that has stopped being an agent's tool since the last commit."""
        started = [
            (Handoff if e.handoff else TaskTool)(e.id, e.name, self.machine.time)
            for e in effects
            if isinstance(e, Called)
        ]
        failed = {effect.id for effect in effects if isinstance(effect, Returned) and effect.failed}
        runs, self._tool_runs = [*self._tool_runs.values(), *started], self._open_tool_runs()
        for run in runs:
            if run.call_id not in self._tool_runs:
                tracing.past_tool(
                    run.name, run.call_id, run.since, handoff=isinstance(run, Handoff), failed=run.call_id in failed
                )

    def _packed(self) -> State:
        secrets = self.machine.version.secrets
        return with_values(self.machine.state, lambda value: pack(value, secrets))

    def _stage_effects(self) -> None:
        work, now = self.work, self.machine.time
        for effect in self.machine.effects:
            match effect:
                case Acted():
                    work.add_action(effect.action)
                case Put(personal, key, None):
                    work.add_write(partial(kv.delete, scope=self.scope(personal), key=key))
                case Put(personal, key, bytes(value), expires_at):
                    put = partial(kv.put, key=key, value=value, expires_at=expires_at, now=now)
                    work.add_write(partial(put, scope=self.scope(personal)))
                case Forward(user_id, event):
                    input = Input("user_event", event, time=now)
                    work.add_write(partial(inbox.post_to_user, user_id=user_id, kind=work.row.kind, input=input))
        self._unreported += self.machine.effects
        self.machine.effects.clear()
