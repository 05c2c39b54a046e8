"""What MCP servers add to an agent: their tools, a listing of their skills, and `get_skill` to read those."""

import base64
import hashlib
import logging
import re
import time
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, unquote
from weakref import WeakKeyDictionary

import msgspec

from cuecard import blocking
from cuecard.agent.tools import Tool, simple_spec
from cuecard.agent.typed.results import Parts
from cuecard.errors import UsageError, did_you_mean
from cuecard.mcp import Client, McpError
from cuecard.mcp.client import is_overridden
from cuecard.messages import IMAGE_TYPES, ToolSpec, as_text
from cuecard.records import Record, recorded

FRESH_SECONDS = 60
"""How long a connected client's listing serves new agents."""
SCHEME = "skill://"
SKILLS_HEADING = """## Skills

A skill is a set of instructions from the server that its name starts with. When one fits the task, read it first:
call get_skill with its URI. To read a file that it links to, put the file's path in place of SKILL.md.
"""
GET_SKILL = simple_spec("get_skill", "Read a skill, or one of its files, by its skill:// URI.", {"uri": "string"})


class _Listing(NamedTuple):
    """What a server offers. It must not refer to the server, or `_listings` would keep its process alive."""

    tools: dict[str, ToolSpec]
    """By the name that the server's `call_tool` takes."""
    skills: list[str]


_listings: WeakKeyDictionary[Client, tuple[object, float, _Listing]] = WeakKeyDictionary()


def server_tools(
    servers: Sequence[Any], *, own_get_skill: bool = False, max_age: float = FRESH_SECONDS
) -> tuple[list[Tool], str]:
    """The servers' tools, then `get_skill` if it is needed, and the `## Skills` block of the system prompt.

    A server is a `Client`, or a stand-in with `namespace`, `tools`, `skills`, `call_tool` and `read_resource`.
    """
    named: dict[str, Any] = {}
    for server in servers:
        if not (namespace := getattr(server, "namespace", "")):
            raise UsageError('every client in `mcp_servers` needs a namespace: mcp.Client(..., namespace="shop")')
        if namespace in named:
            raise UsageError(f"duplicate namespace `{namespace}` in `mcp_servers`; give each client its own")
        named[namespace] = server
    tools: dict[str, Tool] = {}
    skills: list[str] = []
    for namespace, server in named.items():
        listing = _current_listing(server, max_age) if isinstance(server, Client) else _listing(server)
        guarded = _needing_approval(server, listing.tools)
        for name, spec in listing.tools.items():
            if spec.name in tools:  # as `b__c` of server `a` and `c` of server `a__b` would be
                spec = msgspec.structs.replace(spec, name=_hashed(spec.name, namespace))
            handler = server.call_tool if is_overridden(server, "call_tool") else partial(_call, server)
            tools[spec.name] = Tool(spec, partial(handler, name), approval=name in guarded)
        skills += listing.skills
    if skills and not own_get_skill:
        tools[GET_SKILL.name] = Tool(GET_SKILL, partial(_get_skill, named), idempotent=True)
    return list(tools.values()), "\n".join([SKILLS_HEADING, *sorted(skills)]) if skills else ""


def _current_listing(client: Client, max_age: float) -> _Listing:
    revision, made, listing = _listings.get(client, (None, 0.0, None))
    if listing is None or revision is None or revision != client.revision or time.monotonic() - made >= max_age:
        client.refresh_tools()
        revision, listing = client.revision, _listing(client)
        _listings[client] = revision, time.monotonic(), listing
    return listing


def _listing(server: Any) -> _Listing:
    namespace, listing = server.namespace, _Listing({}, [])
    for tool in server.tools():
        name = f"{namespace}__{tool['name'].removeprefix(f'{namespace}__')}"
        safe = name if re.fullmatch(r"(?a)[A-Za-z_][\w-]{0,63}", name) else _hashed(name, namespace)
        schema = tool.get("inputSchema") or {"type": "object", "properties": {}}
        listing.tools[tool["name"]] = ToolSpec(safe, tool.get("description") or "", schema)
    for skill in recorded(server.skills() or []):
        about = skill.frontmatter or Record()
        if about.name and (skill.uri or "").startswith(SCHEME):
            uri = f"{SCHEME}{quote(namespace, safe='')}/{skill.uri.removeprefix(SCHEME)}"
            line = f"- {namespace}/{about.name}: {about.description or ''} ({uri})"
            listing.skills.append(" ".join(line.split()))  # one line, whatever the server wrote
    return listing


def _hashed(name: str, namespace: str) -> str:
    """A name that every provider accepts, and that is the same in each process, as stored calls need."""
    digest = hashlib.sha256(ascii((namespace, name)).encode()).hexdigest()[:8]
    return re.sub(r"(?a)^(?=[\d-])|[^\w-]", "_", name)[:55] + "_" + digest


def _needing_approval(server: Any, names: Collection[str]) -> Collection[str]:
    if not isinstance(approval := getattr(server, "approval", False), Collection):
        return names if approval is True else ()
    known = {name.removeprefix(f"{server.namespace}__"): name for name in names} | {name: name for name in names}
    for name in approval:
        if name not in known:
            hint = did_you_mean(str(name), known)
            raise UsageError(f"`approval` names `{name}`, but MCP server `{server.namespace}` has no such tool{hint}")
    return {known[name] for name in approval}


async def _call(client: Client, name: str, arguments: Record) -> str | Parts:
    try:
        result = await client.call_tool_raw(name, arguments)
    except McpError as error:
        raise McpError(_for_model(error)) from None
    blocks = result.content
    if result.structuredContent is not None and not any(block.text for block in blocks):
        blocks = [Record(text=as_text(result.structuredContent)), *(block for block in blocks if block.type != "text")]
    return _content(blocks)


async def _get_skill(servers: Mapping[str, Any], arguments: Record) -> str | Parts:
    namespace, _, path = (uri := str(arguments.get("uri"))).removeprefix(SCHEME).partition("/")
    if not (uri.startswith(SCHEME) and path) or (server := servers.get(unquote(namespace))) is None:
        return f"Error: unknown skill URI {uri}; use one from the list of skills"
    try:
        if is_overridden(server, "read_resource"):
            parts = recorded(await blocking.call(partial(server.read_resource, SCHEME + path))) or []
            parts = parts if isinstance(parts, list) else [parts]
            return _content([part if isinstance(part, Record) else Record(text=part) for part in parts])
        file = await Client.read_skill_file(server, SCHEME + path)
        try:
            return file.text
        except UnicodeDecodeError:
            return _content([Record(uri=uri, mimeType=file.mime_type, blob=base64.b64encode(file.content).decode())])
    except Exception as error:
        return f"Error reading skill: {_for_model(error)}"


def _for_model(error: Exception) -> str:
    """An error's message without the server's stderr, which is for the operator: a model may repeat it to anyone."""
    if isinstance(error, McpError) and error.stderr:
        logging.getLogger("cuecard.mcp").warning("%s", error)
        return error.summary
    return str(error)


def _content(blocks: list[Record]) -> str | Parts:
    """Text as it was sent, images as images, and a short note in place of anything else."""
    parts: list[dict[str, Any]] = []
    for block in blocks:
        item = block.resource or block
        if item.text is not None:
            parts.append({"type": "text", "text": as_text(item.text)})
        elif item.mimeType in IMAGE_TYPES and (data := item.data or item.blob):
            parts.append({"type": "image_url", "image_url": {"url": f"data:{item.mimeType};base64,{data}"}})
        else:
            about = " ".join(filter(None, [item.name, item.uri, item.mimeType, item.description]))
            label = "link" if item.type == "resource_link" else "not shown"
            parts.append({"type": "text", "text": f"[{label}: {about}]"})
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else Parts(parts)
