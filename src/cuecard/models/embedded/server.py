"""The process that runs llama.cpp's server, so that its log, signal handlers and aborts stay out of ours.

It reads a JSON line `[file, key, embedding]`, prints its address, and lives until its input closes, as it does if we
are killed.
"""

import json
import os
import sys

import xllamacpp

CONTEXT_TOKENS = 8192
LONGEST_ANSWER = 2048
EMBEDDING_TOKENS, EMBEDDING_SLOTS = 512, 4


def main() -> None:
    params = xllamacpp.CommonParams()
    params.model.path, key, embedding = json.loads(sys.stdin.readline())
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    if embedding:
        params.embedding, params.cache_ram_mib = True, 0
        params.n_parallel, params.n_ctx = EMBEDDING_SLOTS, EMBEDDING_SLOTS * EMBEDDING_TOKENS
        params.n_batch = params.n_ubatch = EMBEDDING_TOKENS  # a text is read in one piece
    else:
        params.n_ctx, params.n_predict = CONTEXT_TOKENS, LONGEST_ANSWER
        # One slot gives each request the whole context. Prompts that take turns in it wait in this cache meanwhile.
        params.n_parallel, params.cache_ram_mib = 1, 1024
    params.slot_prompt_similarity = 0  # or a prompt that begins like the last one is not looked up there
    params.verbosity = 1  # errors only
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        sys.exit(1)  # the log has the reason, and a traceback could get ahead of it
    try:
        print(server.listening_address, flush=True)
        sys.stdin.read()
    finally:
        os._exit(0)  # an orderly exit would wait for the request in progress


if __name__ == "__main__":
    main()
