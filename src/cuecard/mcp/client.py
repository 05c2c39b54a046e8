"""The MCP client that programs use."""

from __future__ import annotations

import asyncio
import os
import weakref
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from inspect import getattr_static
from typing import TYPE_CHECKING, Any, Self

import msgspec

from cuecard import blocking
from cuecard.blocking import async_form
from cuecard.errors import McpError, UsageError
from cuecard.mcp.connection import Connection, run, run_async
from cuecard.mcp.transports import Command, Endpoint
from cuecard.messages import as_text
from cuecard.records import Record, recorded

if TYPE_CHECKING:
    import mcp
    from mcp.extensions.skills.client import SkillFile, SkillsClient
    from mcp.extensions.skills.types import Skill

MAX_PAGES = 1000
METHOD_NOT_FOUND = -32601


class Client:
    """One MCP server: an `http(s)://` URL, contacted on first use, or a command, started at once.

    `timeout` is in seconds per request. A command gets `args`, and `env` on top of a few harmless variables such as
    PATH. `approval` makes an agent ask before it calls any of the server's tools (`True`), or the named ones.
    Safe to share between threads and agents.
    """

    def __init__(
        self,
        target: str | os.PathLike[str],
        namespace: str = "",
        bearer_token: str = "",
        timeout: float = 30,
        args: Sequence[str] | None = None,
        env: Mapping[str, str] | Sequence[str] | None = None,
        *,
        approval: bool | Collection[str] = False,
    ) -> None:
        if not isinstance(target, str | os.PathLike) or not (target := os.fspath(target).strip()):
            raise UsageError("`target` is the server's URL, or the command that starts it")
        if not isinstance(namespace, str):
            raise UsageError('`namespace` is a string, such as "shop"')
        if isinstance(timeout, bool) or not isinstance(timeout, int | float) or not timeout > 0:
            raise UsageError("`timeout` is a number of seconds above 0")
        if isinstance(approval, str) or not isinstance(approval, bool | Collection):
            raise UsageError('`approval` is True, or a list of tool names such as ["refund"]')
        remote = target.lower().startswith(("http://", "https://"))
        if remote and (args or env):
            raise UsageError(f"`{'args' if args else 'env'}` is for a command, and this target is a URL")
        if bearer_token and not remote:
            raise UsageError("`bearer_token` is for a URL; give a command its secrets through `env`")
        transport = Endpoint(target, bearer_token or "") if remote else Command(target, args, env)
        self.namespace, self.approval = namespace, approval
        self._prefix = f"{namespace}__" if namespace else ""
        self._connection = Connection(transport, namespace, timeout)
        self._redact = transport.redact
        self._tools: list[Record] | None = None
        self._skills: dict[str, Skill] = {}
        weakref.finalize(self, self._connection.abandon)
        if not remote:
            run(self._connection.request(lambda _: asyncio.sleep(0)))

    @classmethod
    async def create_async(cls, target: str | os.PathLike[str], *arguments: Any, **options: Any) -> Self:
        """Make a client without holding up the event loop while its command starts."""
        return await blocking.call(partial(cls, target, *arguments, **options))

    def __repr__(self) -> str:
        return f"<Client of {self._connection.name}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()

    def close(self) -> None:
        """End a command's process for good. An HTTP client only hangs up, and connects again if it is used."""
        run(self._connection.close())

    async def close_async(self) -> None:
        await run_async(self._connection.close())

    @property
    def revision(self) -> object:
        """A value that changes with each new session or list of tools, and is `None` while disconnected."""
        session = self._connection.session
        return (session, self._tools) if session and session.usable else None

    def tools(self) -> list[Record]:
        """The tools meant for a model, as `{name, description, is_app, inputSchema, output_schema?}`. Cached."""
        if self._tools is None:
            self.refresh_tools()
        tools: list[Record] = recorded(self._tools)
        return tools

    def refresh_tools(self) -> None:
        """Load the list of tools again."""
        tools = []
        for tool in self._list("tools", "tools"):
            ui = tool.get("_meta", {}).get("ui")
            ui = ui if isinstance(ui, dict) else {}
            if not isinstance(ui.get("visibility"), list) or "model" in ui["visibility"]:
                entry = Record(name=self._prefix + tool.name, description=tool.description or "")
                entry.update(is_app=str(ui.get("resourceUri")).startswith("ui://"), inputSchema=tool.inputSchema)
                tools.append(Record(entry, output_schema=tool.outputSchema) if tool.outputSchema else entry)
        self._tools = tools

    def call_tool(self, name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        """The tool's structured result, or else its content, with JSON text parsed. A tool that fails raises."""
        return _value_of(run(self._call(name, arguments)))

    async def call_tool_async(self, name: str, arguments: Mapping[str, Any] | None = None) -> Any:
        return _value_of(await self.call_tool_raw(name, arguments))

    async def call_tool_raw(self, name: str, arguments: Mapping[str, Any] | None = None) -> Record:
        """The result as it was sent, `{content, structuredContent?}`. Works on any event loop."""
        return await run_async(self._call(name, arguments))

    async def _call(self, name: str, arguments: Mapping[str, Any] | None) -> Record:
        if not isinstance(arguments, Mapping | None):
            raise UsageError(f"a tool's `arguments` are a dict, not a {type(arguments).__name__}")
        name, values = name.removeprefix(self._prefix), dict(arguments or {})
        result = _record(await self._connection.request(lambda client: client.call_tool(name, values), acts=True))
        if result.isError:
            text = "\n".join(block.text for block in result.content if block.text)
            text = text or as_text(result.structuredContent or name)
            raise McpError(self._redact(f"MCP tool error: {text}"))
        return result

    def skills(self) -> list[Record]:
        """The server's skills, as `{uri, frontmatter, resources}`: none if it lacks the extension."""

        async def send(client: mcp.Client) -> list[Skill]:
            offered = "io.modelcontextprotocol/skills" in (client.server_capabilities.extensions or {})
            return (await _skills_of(client).list_skills()).skills if offered else []

        try:
            skills = run(self._connection.request(send))
        except McpError as error:
            if error.code != METHOD_NOT_FOUND:
                raise
            return []
        self._skills = self._skills | {skill.uri: skill for skill in skills}
        return [_record(skill) for skill in skills]

    def get_skill(self, uri: str) -> Record:
        """One entry as in `skills()`, by the URI of its SKILL.md. The skill need not be listed."""
        return _record(run(self._entry(uri)))

    async def _entry(self, uri: str) -> Skill:
        skill = (await self._connection.request(lambda client: _skills_of(client).get_skill(uri))).skill
        self._skills = self._skills | {uri: skill}
        return skill

    async def read_skill_file(self, uri: str) -> SkillFile:
        """A skill's SKILL.md or supporting file, checked against its entry's digest. Works on any event loop."""

        async def read(skill: Skill) -> SkillFile:
            return await self._connection.request(lambda c: _skills_of(c).read_file(skill, uri, allow_dynamic=True))

        async def read_current() -> SkillFile:
            owners = [known for known in self._skills if uri.startswith(known.removesuffix("SKILL.md"))]
            if owner := max(owners, key=len, default=None):
                with suppress(McpError):  # the skill may have changed since it was listed
                    return await read(self._skills[owner])
            return await read(await self._entry(owner or uri))

        return await run_async(read_current())

    def read_resource(self, uri: str) -> Any:
        """`{uri, mimeType, text or blob}`, with JSON text parsed: a list if there are several, `None` if none."""
        parts = _record(run(self._connection.request(lambda client: client.read_resource(uri)))).contents
        return _unlisted([Record(part, text=_parsed(part.text)) if "text" in part else part for part in parts])

    def list_resources(self) -> list[Record]:
        """`{uri, name, description, mimeType}` for each resource."""
        return self._list("resources", "resources", description="", mimeType="")

    def list_resource_templates(self) -> list[Record]:
        """`{uriTemplate, name, description, mimeType}` for each template."""
        return self._list("resource_templates", "resources", description="", mimeType="")

    def list_prompts(self) -> list[Record]:
        """`{name, description, arguments}` for each prompt."""
        prompts = self._list("prompts", "prompts", description="", arguments=[])
        for prompt in prompts:
            prompt.arguments = [Record({"description": "", "required": False} | each) for each in prompt.arguments]
        return prompts

    def get_prompt(self, name: str, arguments: Mapping[str, Any] | None = None) -> Record:
        """`{description, messages}`. Arguments that are not strings are sent as JSON."""
        texts = {key: as_text(value) for key, value in (arguments or {}).items()}
        prompt = _record(run(self._connection.request(lambda client: client.get_prompt(name, texts))))
        messages = [Record(role=message.role, content=_decoded(message.content)) for message in prompt.messages]
        return Record(description=prompt.description or "", messages=messages)

    tools_async = async_form(tools)
    refresh_tools_async = async_form(refresh_tools)
    skills_async = async_form(skills)
    get_skill_async = async_form(get_skill)
    read_resource_async = async_form(read_resource)
    list_resources_async = async_form(list_resources)
    list_resource_templates_async = async_form(list_resource_templates)
    list_prompts_async = async_form(list_prompts)
    get_prompt_async = async_form(get_prompt)

    def _list(self, kind: str, capability: str, **defaults: Any) -> list[Record]:
        """Every page of a list. It is empty if the server neither declares nor serves it."""
        items: list[Record] = []
        cursors: list[str | None] = [None]

        async def send(client: mcp.Client) -> Any:
            from mcp import MCPError

            try:
                return await getattr(client, f"list_{kind}")(cursor=cursors[-1])
            except MCPError as error:
                if error.code != METHOD_NOT_FOUND or getattr(client.server_capabilities, capability):
                    raise

        while page := run(self._connection.request(send)):
            items += (Record(defaults | _record(item)) for item in getattr(page, kind))
            if page.next_cursor is None:
                break
            if page.next_cursor in cursors or len(cursors) == MAX_PAGES:
                raise McpError(f"{self._connection.name}: its list of {kind} repeats, or is over {MAX_PAGES} pages")
            cursors.append(page.next_cursor)
        return items


_METHODS = {"call_tool": Client.call_tool, "read_resource": Client.read_resource}


def is_overridden(server: object, method: str) -> bool:
    """Whether the method is a program's own, which an agent must then call instead of its undecoded counterpart."""
    return getattr_static(server, method, None) is not _METHODS[method]


def _skills_of(client: mcp.Client) -> SkillsClient:
    from mcp.extensions.skills.client import SkillsClientExtension

    return client.extension(SkillsClientExtension)


def _record(model: Any) -> Record:
    record: Record = recorded(model.model_dump(by_alias=True, exclude_none=True))
    return record


def _value_of(result: Record) -> Any:
    if result.structuredContent is not None:
        return result.structuredContent
    return _unlisted([_decoded(block) for block in result.content])


def _decoded(block: Record) -> Any:
    if block.type == "resource":
        return Record(type="resource", **block.resource)
    return _parsed(block.text) if block.type == "text" else block


def _parsed(text: str) -> Any:
    try:
        return recorded(msgspec.json.decode(text))
    except (msgspec.DecodeError, RecursionError):
        return text


def _unlisted(values: list[Any]) -> Any:
    return values if len(values) > 1 else next(iter(values), None)
