"""A local server that speaks the chat-completions protocol, and answers from a script."""

import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Refusal:
    status: int
    message: str = "No."
    code: str | None = None
    headers: dict = field(default_factory=dict)


def says(text):
    return {"role": "assistant", "content": text}


def calls(*tool_calls, text=None):
    return {"role": "assistant", "content": text, "tool_calls": list(tool_calls)}


def stopped(reason, answer):
    return {**answer, "finish_reason": reason}


def tool(name, arguments, id="call_0"):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def fault_in(messages):
    """What hosted providers refuse: calls and results that do not pair up, and arguments that are no object."""
    unanswered, seen = set(), set()
    for message in messages:
        if message["role"] == "tool":
            if message["tool_call_id"] not in unanswered:
                return "a result without its call"
            unanswered.remove(message["tool_call_id"])
        elif unanswered:
            break
        for call in message.get("tool_calls", ()):
            if call["id"] in seen or not isinstance(json.loads(call["function"]["arguments"]), dict):
                return "a malformed call"
            seen.add(call["id"])
            unanswered.add(call["id"])
    if [each["role"] for each in messages if each["role"] != "system"][:1] != ["user"]:
        return "the user must speak first"
    return "a call without its result" if unanswered else None


class Scripted(ThreadingHTTPServer):
    """`script` holds the answers to come, of which the last repeats. Each costs 100 tokens in and 10 out."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.requests, self.times, self.keys = [], [], [], []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def told(self, index=-1):
        """The tool results in a request."""
        return [json.loads(each["content"]) for each in self.requests[index]["messages"] if each["role"] == "tool"]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        server.requests.append(body)
        server.times.append(time.monotonic())
        server.keys.append(self.headers["authorization"])
        answer = server.script.pop(0) if len(server.script) > 1 else server.script[0]
        if fault := (self.path != "/v1/chat/completions" and "no such path") or fault_in(body["messages"]):
            answer = Refusal(400, fault)
        if isinstance(answer, Refusal):
            error = {"message": answer.message, "type": "error", "param": None, "code": answer.code}
            return self.reply(answer.status, {"error": error}, answer.headers)
        message = dict(answer)
        reason = message.pop("finish_reason", "tool_calls" if "tool_calls" in answer else "stop")
        choice = {"index": 0, "message": message, "finish_reason": reason}
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
        about = {"id": "chatcmpl-1", "object": "chat.completion", "created": 1700000000, "model": body["model"]}
        if body.get("stream"):
            return self.stream(about, message, reason, usage)
        return self.reply(200, {**about, "choices": [choice], "usage": usage}, {})

    def stream(self, about, message, reason, usage):
        """A word at a time, and each call in two halves. The reasons "cut" and "reset" end it early, well or badly."""
        deltas = [
            {"role": "assistant"},
            *({"content": each} for each in re.findall(r"\s*\S+", message["content"] or "")),
        ]
        for index, call in enumerate(message.get("tool_calls", ())):
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            deltas.append(
                {"tool_calls": [{**call, "index": index, "function": {"name": name, "arguments": arguments[:3]}}]}
            )
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": arguments[3:]}}]})
        events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        if reason not in ("cut", "reset"):
            events += [
                {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]},
                {"choices": [], "usage": usage},
            ]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        if reason == "reset":
            self.send_header("content-length", "1000000")
        self.end_headers()
        for event in events:
            self.wfile.write(f"data: {json.dumps({**about, 'object': 'chat.completion.chunk', **event})}\n\n".encode())
        if reason not in ("cut", "reset"):
            self.wfile.write(b"data: [DONE]\n\n")

    def reply(self, status, body, headers):
        data = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
