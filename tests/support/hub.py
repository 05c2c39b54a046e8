"""A stand-in for Hugging Face on loopback, and a tiny model with random weights for it to serve."""

import hashlib
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from gguf.vocab import bytes_to_unicode

WIDTH, HEADS = 64, 2
VOCABULARY = [*bytes_to_unicode().values(), "hi"]
ADDED = {"<|im_start|>": True, "<|im_end|>": True, "<tool_call>": False}
"""Whether each is special."""
TOKENS = [*VOCABULARY, *ADDED]
SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
SQUARE = ("self_attn.q_proj", "self_attn.v_proj", "self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")


def tiny_weights():
    shapes = {
        "embed_tokens": (len(TOKENS), WIDTH),
        "norm": (WIDTH,),
        **{f"layers.0.{name}_layernorm": (WIDTH,) for name in ("input", "post_attention")},
        **{f"layers.0.{name}": (WIDTH, WIDTH) for name in (*SQUARE, "self_attn.k_proj")},
    }
    random = np.random.default_rng(0)
    return {f"model.{name}.weight": random.uniform(-1, 1, shape).astype("<f4") for name, shape in shapes.items()}


def safetensors(tensors):
    header, data = {}, b""
    for name, weights in tensors:
        bf16 = (weights.view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": weights.shape, "data_offsets": [len(data), len(data) + len(bf16)]}
        data += bf16
    index = json.dumps(header).encode()
    return len(index).to_bytes(8, "little") + index + data


def tiny_model():
    """The files of a one-layer model, laid out as SmolLM3 is published."""
    documents = {
        "config.json": {
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "max_position_embeddings": 8192,
            "num_attention_heads": HEADS,
            "num_key_value_heads": HEADS,
            "num_hidden_layers": 1,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000,
            "bos_token_id": TOKENS.index("<|im_start|>"),
            "eos_token_id": TOKENS.index("<|im_end|>"),
        },
        "tokenizer.json": {
            "added_tokens": [{"id": TOKENS.index(token), "content": token, "special": ADDED[token]} for token in ADDED],
            "model": {"vocab": {token: n for n, token in enumerate(VOCABULARY)}, "merges": ["h i"]},
        },
        "tokenizer_config.json": {"bos_token": None, "eos_token": "<|im_end|>"},
    }
    files = {name: json.dumps(document).encode() for name, document in documents.items()}
    tensors = list(tiny_weights().items())
    return files | {SHARDS[0]: safetensors(tensors[:5]), SHARDS[1]: safetensors(tensors[5:])}


class Hub(ThreadingHTTPServer):
    """Serves `files` from any repository. While `flowing` is clear, weights stop halfway and `stalled` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.claimed_size, self.downloads = tiny_model(), None, []
        self.flowing, self.stalled = threading.Event(), threading.Event()
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.flowing.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.name = self.path.partition("/resolve/main/")[2]
        self.body = self.server.files.get(self.name, b"")
        self.send_response(200 if self.body else 404)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
        self.send_header("Content-Length", self.server.claimed_size or len(self.body))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.server.downloads.append(self.name)
        half = len(self.body) // 2
        with suppress(ConnectionError):
            self.wfile.write(self.body[:half])
            if self.name == SHARDS[0] and not self.server.flowing.is_set():
                self.server.stalled.set()
                self.server.flowing.wait()
            self.wfile.write(self.body[half:])

    def log_message(self, *_):
        pass
