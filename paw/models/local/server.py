"""Serves one GGUF file: `python -m paw.models.local.server FILE WINDOW ANSWER`.

It reads its API key from standard input, prints its address, and lives until that input closes.
So it ends with the daemon, however the daemon ends.
"""

import os
import sys

import xllamacpp


def main() -> None:
    address = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # llama.cpp logs to both
    params = xllamacpp.CommonParams()
    params.model.path, params.n_ctx = sys.argv[1], int(sys.argv[2])
    params.api_keys = [sys.stdin.readline().strip()]
    params.hostnames, params.port = ["127.0.0.1"], 0
    params.ui = params.endpoint_slots = False
    params.n_predict = int(sys.argv[3])  # small models sometimes never stop
    params.cache_ram_mib = 1024
    params.verbosity = 1
    try:
        server = xllamacpp.Server(params)
    except RuntimeError:
        sys.exit(1)  # llama.cpp has logged the cause, which a traceback would bury
    print(server.listening_address, file=address, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
