"""Serves `lamina`, `lamina-opt` and `filecheck` from forks of one process: starting them takes most of a lit test.

`python warm_tools.py FOLDER` puts commands of those names in the folder, prints a line, and serves them until killed.
"""

import importlib
import json
import os
import socket
import socketserver
import sys
import traceback
from importlib.metadata import entry_points
from pathlib import Path

COMMANDS = {name: entry_points(group="console_scripts")[name].load() for name in ("lamina", "lamina-opt", "filecheck")}
IMPORTED_ON_DEMAND = ["compiler", "backends.llvm", "frontends.lam", "passes.image.order", "tools.optimizing.driver"]
CLIENT = """#!{python} -SI
import json, os, socket, sys
server = socket.socket(socket.AF_UNIX)
request = json.dumps([sys.argv, os.getcwd(), dict(os.environ)])
os.chdir(os.path.dirname(__file__))  # a socket's path must be short
server.connect("socket")
socket.send_fds(server, [request.encode()], [0, 1, 2])
sys.exit((server.recv(1) or b"\\xff")[0])
"""


class Command(socketserver.BaseRequestHandler):
    def handle(self):
        message, streams, _, _ = socket.recv_fds(self.request, 1 << 20, 3)
        sys.argv, folder, environment = json.loads(message)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment)
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
        sys.stdin, sys.stdout, sys.stderr = (os.fdopen(n, mode, closefd=False) for n, mode in enumerate("rww"))
        try:
            status = COMMANDS[Path(sys.argv[0]).name]()
        except SystemExit as leaving:
            status = leaving.code
        except BaseException:
            traceback.print_exc()
            status = 255
        sys.stdout.flush()
        sys.stderr.flush()
        self.request.send(bytes([status or 0]))


class Server(socketserver.ForkingMixIn, socketserver.UnixStreamServer):
    pass


if __name__ == "__main__":
    for module in IMPORTED_ON_DEMAND:
        importlib.import_module(f"lamina.{module}")
    sys.modules["lamina.frontends.lam"].parse("", "")
    os.chdir(sys.argv[1])
    for name in COMMANDS:
        Path(name).write_text(CLIENT.format(python=sys.executable))
        Path(name).chmod(0o700)
    with Server("socket", Command) as server:
        print("ready", flush=True)
        server.serve_forever()
