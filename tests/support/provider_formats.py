"""The server's side of each wire format: what it refuses, and how it words a reply."""

import json
import re
from itertools import pairwise

from cuecard.messages import Message, ToolSpec, Usage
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


def request(body, messages, tools, **settings):
    demand(None not in body.values(), "null is not a valid value")
    demand(body.get("tools") != [], "tools: empty array")
    demand(tools or "tool_choice" not in body, "tool_choice needs tools")
    demand(all(re.fullmatch(r"[\w-]{1,64}", tool.name, re.A) for tool in tools), "invalid tool name")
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

    def whole(self, reply):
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


FORMATS = {"/chat/completions": Chat()}
