"""A model that answers at once, on loopback, in three wire formats. It prints its base URL, then serves.

The last directive in a request decides the answer:

    rounds=N            one call of `add` per request until N results follow the directive, then "done"
    rounds=N tool=NAME  the same with another tool, which gets no arguments
    stream=N            N chunks of text, in one burst
    stream=N pace=MS    the same, MS milliseconds apart, so that each takes a read of the socket
    markdown=N pace=MS  N chunks that are each a block of Markdown, then "done"

Bodies are scanned, not parsed, so that the model never limits the pace. Only Chat Completions streams.
`GET /stats` gives counters and `GET /last` the last request, for the scenarios to check.
"""

import asyncio
import json
import re
from itertools import cycle, islice

DIRECTIVE = re.compile(rb"(rounds|stream|markdown)=(\d+)(?: pace=(\d+))?(?: tool=(\w+))?")
STREAMING = re.compile(rb'"stream":\s*true')
LENGTH = re.compile(rb"\r\ncontent-length:\s*(\d+)")
EVENTS = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
BLOCKS = [
    "## A heading over the next few blocks\n\n",
    "Some **bold** words, and `code` too.\n\n",
    "- one item of a list\n- and another\n\n",
    "```python\nprint(sum(range(10)))\n```\n\n",
]


def chat_message(call, text):
    if not call:
        return {"role": "assistant", "content": text}
    function = {"name": call["name"], "arguments": json.dumps(call["input"])}
    calls = [{"index": 0, "id": call["id"], "type": "function", "function": function}]
    return {"role": "assistant", "content": None, "tool_calls": calls}


def chat(call, text):
    choice = {"index": 0, "message": chat_message(call, text), "finish_reason": "tool_calls" if call else "stop"}
    return {"object": "chat.completion", "choices": [choice], "usage": USAGE}


def messages(call, text):
    block = {"type": "tool_use", **call} if call else {"type": "text", "text": text}
    usage = {"input_tokens": 10, "output_tokens": 5}
    return {"type": "message", "content": [block], "stop_reason": "tool_use" if call else "end_turn", "usage": usage}


def responses(call, text):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    if call:
        arguments = json.dumps(call["input"])
        item = {"type": "function_call", "call_id": call["id"], "name": call["name"], "arguments": arguments}
    return {"status": "completed", "output": [item], "usage": {"input_tokens": 10, "output_tokens": 5}}


# Each path's format, and the text that marks a tool's result in it.
FORMATS = {
    b"/v1/chat/completions": (chat, b'"tool_call_id"'),
    b"/v1/messages": (messages, b'"tool_use_id"'),
    b"/v1/responses": (responses, b'"function_call_output"'),
}


def chat_events(head, call, pieces):
    def event(data):
        return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)

    def chunk(**fields):
        return event(json.dumps(head | {"object": "chat.completion.chunk", **fields}, separators=(",", ":")).encode())

    def delta(fields, reason=None):
        return chunk(choices=[{"index": 0, "delta": fields, "logprobs": None, "finish_reason": reason}])

    encoded = {piece: delta(chat_message(call, "") if call else {"content": piece}) for piece in set(pieces)}
    end = delta({}, "tool_calls" if call else "stop") + chunk(choices=[], usage=USAGE) + event(b"[DONE]") + b"0\r\n\r\n"
    return [EVENTS + delta({"role": "assistant", "content": ""}), *map(encoded.get, pieces), end]


class Connection(asyncio.Protocol):
    requests, last = 0, b"{}"

    def connection_made(self, transport):
        self.transport, self.buffer = transport, bytearray()

    def data_received(self, data):
        self.buffer += data
        while (end := self.buffer.find(b"\r\n\r\n")) >= 0:
            head = bytes(self.buffer[:end]).lower()
            total = end + 4 + (int(length[1]) if (length := LENGTH.search(head)) else 0)
            if len(self.buffer) < total:
                return
            body, path = bytes(self.buffer[end + 4 : total]), head.split(b" ", 2)[1]
            del self.buffer[:total]
            if path in FORMATS:
                self.answer(body, *FORMATS[path])
            else:
                self.reply(Connection.last if path == b"/last" else b'{"requests": %d}' % Connection.requests)

    def reply(self, body):
        head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n" % len(body)
        self.transport.write(head + body)

    def answer(self, body, format, result_mark):
        Connection.requests, Connection.last, at = Connection.requests + 1, body, 0
        for word in (b"rounds=", b"stream=", b"markdown="):
            at = max(at, body.rfind(word, at))
        kind, count, pace, tool = (DIRECTIVE.match(body, at) or DIRECTIVE.match(b"rounds=0")).groups(b"")
        count, results, call = int(count), body.count(result_mark, at), None
        if kind == b"rounds" and results < count and b'"tools"' in body:  # a request for a summary has none
            arguments = {} if tool else {"a": results, "b": 1}
            call = {"id": f"call_{Connection.requests:08}", "name": tool.decode() or "add", "input": arguments}
        blocks = islice(cycle(BLOCKS), count if kind == b"markdown" else 0)
        pieces = ["tok "] * count if kind == b"stream" else [*blocks, "done"]
        head = {"id": f"reply-{Connection.requests}", "created": 1, "model": "mock"}
        if not STREAMING.search(body):
            self.reply(json.dumps(head | format(call, "".join(pieces))).encode())
        elif pace:
            self.pacing = asyncio.create_task(self.send_paced(chat_events(head, call, pieces), int(pace) / 1000))
        else:
            self.transport.write(b"".join(chat_events(head, call, pieces)))

    async def send_paced(self, events, gap):
        for event in events:
            if not self.transport.is_closing():
                self.transport.write(event)
                await asyncio.sleep(gap)


async def main():
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=4096)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
