"""The server's side of each wire format: what it refuses, and how it words a reply."""

import json
import re
from itertools import pairwise
from zlib import crc32

from cuecard.messages import Message, ToolCall, ToolSpec, Usage
from cuecard.models.protocol import Request

USAGE = Usage(10, 5)


class Refused(Exception):
    pass


def demand(condition, complaint):
    if not condition:
        raise Refused(complaint)


def only(fields, allowed):
    demand(not (unknown := fields.keys() - allowed.split()), f"extra inputs are not permitted: {sorted(unknown)}")


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def pieces(text):
    return re.findall(r".{1,5}", text, re.S)


def check_schema(schema):
    """What OpenAI and Gemini demand of a tool's parameters beyond JSON Schema."""
    if not isinstance(schema, dict):
        return
    types = str(schema.get("type"))
    demand("array" not in types or isinstance(schema.get("items"), dict), "array schema missing items")
    demand("object" not in types or "properties" in schema, "object schema missing properties")
    demand("enum" not in schema or "type" in schema, "enum needs a type")
    members = [member for key in ("properties", "$defs") for member in schema.get(key, {}).values()]
    members += [member for key in ("anyOf", "oneOf", "allOf", "prefixItems") for member in schema.get(key, ())]
    for member in [*members, schema.get("items"), schema.get("additionalProperties")]:
        check_schema(member)


def request(body, server, messages, tools, **settings):
    demand(None not in body.values(), "null is not a valid value")
    demand(body.get("tools") != [], "tools: empty array")
    for name in "tool_choice", "parallel_tool_calls":
        demand(tools or name not in body, f"'{name}' is only allowed when 'tools' are specified")
    for name, complaint in server.refuses.items():
        demand(name not in body, complaint)
    names = [tool.name for tool in tools] + [call.name for message in messages for call in message.calls]
    demand(all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", name, re.A) for name in names), "invalid tool name")
    demand(len({tool.name for tool in tools}) == len(tools), "tool names must be unique")
    for tool in tools:
        demand(tool.parameters.get("type") == "object", "a tool's schema must be of type object")
        check_schema(tool.parameters)
    return Request(body["model"], messages, tools, body.get("temperature"), body.get("top_p"), **settings)


class Chat:
    def parse(self, body, server):
        roles = [message["role"] for message in body["messages"]]
        demand("system" not in roles[1:], "system message must be at the beginning")
        demand("user" in roles, "No user query found in messages")
        demand("stream_options" not in body or body.get("stream"), "stream_options needs stream")
        for message in body["messages"]:
            only(message, "role content name tool_calls tool_call_id reasoning reasoning_content reasoning_details")
            demand(message["role"] in ("system", "user", "assistant", "tool"), "unknown role")
            demand(message["role"] != "tool" or isinstance(message["content"], str), "a tool message holds only text")
            demand(message["role"] != "assistant" or message["content"] or "tool_calls" in message, "empty message")
            if server.thinks and "tools" in body and message["role"] == "assistant":
                complaint = "The `reasoning_content` in the thinking mode must be passed back to the API."
                demand("reasoning_content" in message, complaint)
            demand(message.get("tool_calls") != [], "tool_calls: empty array")
            for call in message.get("tool_calls", ()):
                demand(is_object(call["function"]["arguments"]), "arguments are not the text of a JSON object")
                fits = not server.alternate or re.fullmatch("[A-Za-z0-9]{9}", call["id"])
                demand(fits, f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.")
        for pair in pairwise(["assistant", *(role for role in roles if role != "system")]) if server.alternate else ():
            demand(pair not in [("user", "user"), ("assistant", "assistant"), ("tool", "user")], "roles must alternate")
        shape = body.get("response_format")
        return request(
            body,
            server,
            [Message.from_record(message) for message in body["messages"]],
            [ToolSpec(**tool["function"]) for tool in body.get("tools", ())],
            max_tokens=body.get("max_tokens") or body.get("max_completion_tokens"),
            output_schema=shape and shape.get("json_schema", {}).get("schema", {}),
        )

    def head(self, reply, kind, choices):
        return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": reply.model, "choices": choices}

    def usage(self, reply):
        usage = (reply.usage or USAGE).to_record()
        return {"prompt_tokens_details": {"cached_tokens": usage.pop("cached_tokens")}, **usage}

    def finish(self, reply):
        return "stop" if reply.finish == "refusal" else reply.finish

    def whole(self, reply, body):
        message = {"role": "assistant", "content": None}
        message["refusal" if reply.finish == "refusal" else "content"] = reply.message.text or None
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        if reply.message.calls:
            message["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
                for call in reply.message.calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": self.finish(reply)}
        return self.head(reply, "chat.completion", [choice]) | {"usage": self.usage(reply)}

    def events(self, reply, body):
        deltas = [{"role": "assistant", "content": ""}]
        deltas += [{"reasoning_content": piece} for piece in pieces(reply.thinking)]
        deltas += [
            {"refusal" if reply.finish == "refusal" else "content": piece} for piece in pieces(reply.message.text)
        ]
        for index, call in enumerate(reply.message.calls):
            start = {
                "index": index,
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": ""},
            }
            rest = [{"index": index, "function": {"arguments": piece}} for piece in pieces(call.arguments)]
            deltas += [{"tool_calls": [delta]} for delta in [start, *rest]]
        choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
        choices.append({"index": 0, "delta": {}, "finish_reason": self.finish(reply)})
        events = [self.head(reply, "chat.completion.chunk", [choice]) for choice in choices]
        if body.get("stream_options"):
            events.append(self.head(reply, "chat.completion.chunk", []) | {"usage": self.usage(reply)})
        return [*events, "[DONE]"]


def neutral(content):
    """Content of the other formats, as text and `image_url` parts."""
    if isinstance(content, str):
        return content
    images = [{"type": "image_url", "image_url": {"url": url}} for part in content if (url := image_in(part))]
    text = "\n".join(part["text"] for part in content if "text" in part)
    return [{"type": "text", "text": text}, *images] if images else text


def image_in(part):
    source = part.get("source", {})
    inline = "data" in source and f"data:{source['media_type']};base64,{source['data']}"
    return inline or source.get("url") or part.get("image_url")


class Responses:
    def parse(self, body, server):
        demand(body.get("store") is False, "this server stores nothing")
        messages = [Message("system", body["instructions"])] if "instructions" in body else []
        for before, item in pairwise([{}, *body["input"]]):
            kind = item.get("type", "message")
            demand(len(item.get("call_id", "")) <= 64, "call_id is too long")
            if item.get("id", "").endswith("_reasoned"):
                demand("id" in before, f"Item '{item['id']}' was provided without its required 'reasoning' item.")
            if kind == "reasoning":
                demand(item["encrypted_content"] == "sealed", "The encrypted content could not be verified.")
            elif kind == "function_call":
                demand(is_object(item["arguments"]) and re.fullmatch(r"[\w-]+", item["name"]), "invalid call")
                last = messages.pop() if messages[-1].role == "assistant" else Message("assistant")
                call = ToolCall(item["call_id"], item["name"], item["arguments"])
                messages.append(Message("assistant", last.content, (*last.calls, call)))
            elif kind == "function_call_output":
                messages.append(Message("tool", neutral(item["output"]), call_id=item["call_id"]))
            elif item["role"] != "developer":
                messages.append(Message(item["role"], neutral(item["content"])))
        demand(all(tool["strict"] is False for tool in body.get("tools", ())), "the schema does not fit strict mode")
        tools = [ToolSpec(tool["name"], tool["description"], tool["parameters"]) for tool in body.get("tools", ())]
        shape = body.get("text", {}).get("format")
        schema = shape and shape.get("schema", {})
        return request(body, server, messages, tools, max_tokens=body.get("max_output_tokens"), output_schema=schema)

    def whole(self, reply, body):
        items, suffix = [], "_reasoned" if reply.thinking else ""
        if reply.thinking:
            summary = [{"type": "summary_text", "text": reply.thinking}]
            items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": "sealed"})
        if text := reply.message.text:
            part = {"type": "output_text", "text": text, "annotations": []}
            content = [{"type": "refusal", "refusal": text} if reply.finish == "refusal" else part]
            message = {"type": "message", "id": f"msg{suffix}", "role": "assistant", "status": "completed"}
            items.append(message | {"content": content} | ({"phase": "commentary"} if suffix else {}))
        for call in reply.message.calls:
            fields = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
            items.append({"type": "function_call", "id": f"fc_{call.id}{suffix}", **fields})
        usage = reply.usage or USAGE
        cut = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.finish)
        return {
            "id": "resp_1",
            "object": "response",
            "created_at": 1,
            "model": reply.model,
            "output": items,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "error": None,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": cut and {"reason": cut},
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            },
        }

    def events(self, reply, body):
        response = self.whole(reply, body)
        events = [("created", {"response": response | {"output": [], "status": "in_progress", "usage": None}})]
        for index, item in enumerate(response["output"]):
            place = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "reasoning":
                blank, kind, text = {"summary": [], "encrypted_content": None}, "reasoning_summary_text", reply.thinking
                place["summary_index"] = 0
            elif item["type"] == "message":
                blank, kind, text = {"content": []}, item["content"][0]["type"], reply.message.text
                place |= {"content_index": 0, "logprobs": []}
            else:
                blank, kind, text = {"arguments": ""}, "function_call_arguments", item["arguments"]
            events.append(("output_item.added", {"output_index": index, "item": item | blank}))
            if item["type"] == "message":
                events.append(("content_part.added", place | {"part": item["content"][0] | {"text": ""}}))
            events += [(f"{kind}.delta", place | {"delta": piece}) for piece in pieces(text)]
            events.append(("output_item.done", {"output_index": index, "item": item}))
        events.append((response["status"], {"response": response}))
        return [{"type": f"response.{kind}", "sequence_number": at, **rest} for at, (kind, rest) in enumerate(events)]


class Messages:
    def signature(self, body, before):
        """Binds a thinking block to the system prompt, the tools and the messages before it."""
        prefix = json.dumps([body.get("system"), body.get("tools"), body["messages"][:before]])
        return str(crc32(prefix.replace(', "cache_control": {"type": "ephemeral"}', "").encode()))

    def parse(self, body, server):
        roles = [message["role"] for message in body["messages"]]
        demand(roles == (["user", "assistant"] * len(roles))[: len(roles)], "roles must alternate, from user")
        demand(json.dumps(body).count('"cache_control"') <= 4, "too many cache breakpoints")
        messages = [Message("system", neutral(body["system"]))] if "system" in body else []
        paused = any(block["type"] == "server_tool_use" for block in body["messages"][-1]["content"])
        for at, message in enumerate(body["messages"][:-1] if paused else body["messages"]):
            calls, said = [], []
            demand(message["content"], "content must not be empty")
            for block in message["content"]:
                demand("tool" not in block["type"] or "tools" in body, "tool blocks need the tools parameter")
                if block["type"] == "tool_use":
                    demand(all(re.fullmatch(r"[\w-]+", block[key]) for key in ("id", "name")), "invalid id or name")
                    demand(isinstance(block["input"], dict), "input must be an object")
                    calls.append(ToolCall(block["id"], block["name"], json.dumps(block["input"])))
                elif block["type"] == "tool_result":
                    demand(not said, "results must come first")
                    content, failed = neutral(block.get("content", "")), block.get("is_error", False)
                    messages.append(Message("tool", content, call_id=block["tool_use_id"], failed=failed))
                elif block["type"] == "thinking":
                    demand(block["signature"] == self.signature(body, at), "block is bound to a different conversation")
                elif block["type"] != "redacted_thinking":
                    demand(block["type"] != "text" or block["text"].strip(), "text blocks must not be blank")
                    said.append(block)
            if said or calls:
                messages.append(Message(message["role"], neutral(said), tuple(calls)))
        tools = [ToolSpec(tool["name"], tool["description"], tool["input_schema"]) for tool in body.get("tools", ())]
        demand(not any(tool.parameters.keys() & {"oneOf", "anyOf", "allOf"} for tool in tools), "top-level union")
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        optional = len((schema or {}).get("properties", {}).keys() - (schema or {}).get("required", []))
        demand(optional <= 24, f"Schemas contains too many optional parameters ({optional}), limit: 24")
        return request(body, server, messages, tools, max_tokens=body["max_tokens"], output_schema=schema)

    def whole(self, reply, body):
        thought = {"type": "thinking", "thinking": reply.thinking, "signature": self.signature(body, None)}
        blocks = [thought] if reply.thinking else []
        blocks += [{"type": "text", "text": reply.message.text}] if reply.message.text else []
        for call in reply.message.calls:
            blocks.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.parsed() or {}})
        usage = reply.usage or USAGE
        reason = {"stop": "end_turn", "tool_calls": "tool_use", "length": "max_tokens"}.get(reply.finish, "refusal")
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": reply.model,
            "content": blocks,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": {
                "input_tokens": usage.prompt_tokens - usage.cached_tokens - 1,
                "cache_creation_input_tokens": 1,
                "cache_read_input_tokens": usage.cached_tokens,
                "output_tokens": usage.completion_tokens,
            },
        }

    def events(self, reply, body):
        message, calls = self.whole(reply, body), iter(reply.message.calls)
        start = message | {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
        events = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, block in enumerate(message["content"]):
            texts = {field: block[field] for field in ("text", "thinking", "signature") if field in block}
            deltas = [
                {"type": f"{field}_delta", field: piece} for field, text in texts.items() for piece in pieces(text)
            ]
            if "signature" in texts:
                deltas = [delta for delta in deltas if "thinking" in delta]
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
            blank = dict.fromkeys(texts, "") or {"input": {}}
            if not texts and (arguments := next(calls).arguments) != "{}":
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments)]
            events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        usage = {"input_tokens": None, "output_tokens": message["usage"]["output_tokens"]}
        events.append({"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": usage})
        return [*events, {"type": "message_stop"}]


FORMATS = {"/chat/completions": Chat(), "/responses": Responses(), "/messages": Messages()}
