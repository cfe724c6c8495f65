"""The program that an engine's process runs: llama.cpp's server, until standard input closes.

It reads a line of JSON settings and answers with a line of JSON. Run by its path, it imports nothing of ours.
"""

import json
import os
import sys
from typing import Any


def start(settings: dict[str, Any]) -> Any:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {settings["name"]}  # or every reply would carry the full path
    params.chat_template = settings["template"]
    params.n_ctx = settings["context"]
    params.ctx_shift = False
    params.n_parallel = 1
    params.n_batch = params.n_ubatch = 128  # a cancelled request is noticed only between batches
    params.cache_ram_mib = 256  # for the prefixes of other jobs; by default these may take 8 GiB
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.hostnames = ["127.0.0.1"]
    params.api_keys = [settings["key"]]
    params.ui = params.endpoint_slots = params.warmup = False
    params.offline = True
    params.verbosity = -1
    return xllamacpp.Server(params)


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever llama.cpp prints must not be read as the answer
    try:
        server = start(json.loads(sys.stdin.readline()))
    except ImportError as error:
        print(json.dumps({"import_error": str(error)}), file=answers, flush=True)
    else:
        print(json.dumps({"url": server.listening_address}), file=answers, flush=True)
        sys.stdin.read()  # it closes when the parent ends, even if that was killed


if __name__ == "__main__":
    try:
        main()
    finally:
        os._exit(0)  # the server's destructor would wait for open requests
