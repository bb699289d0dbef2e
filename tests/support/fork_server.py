"""Starts workers as forks of a process that has already imported them, which spares a second each.

A fork is a real process: it has its own id, environment, signals and exit status, and it ends as
any Python program does. The server answers one JSON line on its output to each on its input.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

PRELOADED = (
    "taxoroute.cli.main",
    "taxoroute.app",
    "taxoroute.router.loop",
    "taxoroute.scorer.loop",
    "taxoroute.tuner.loop",
    "taxoroute.console.server",
    "scipy.optimize",
    "scipy.sparse",
)

_asking = threading.Lock()


class Fork:
    """Stands in for the `subprocess.Popen` of `python -m MODULE …` or `python SCRIPT …`."""

    def __init__(self, command, environment, log_file):
        self.args = list(map(str, command))
        self.returncode = None
        launch = {"arguments": self.args[1:], "environment": environment, "log": str(log_file)}
        self.pid = _ask(launch)

    def poll(self):
        if self.returncode is None:
            self.returncode = _ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.02)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _ask(request):
    with _asking:
        server = _server()
        print(json.dumps(request), file=server.stdin, flush=True)
        answer = server.stdout.readline()
    assert answer, "the fork server has ended: see its standard error"
    return json.loads(answer)


@functools.cache
def _server():
    server = subprocess.Popen(
        [sys.executable, "-P", __file__],
        # The program sets this before it imports NumPy. Here NumPy comes first.
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def _serve():
    """Gives a fork what to launch, and the server itself nothing, once its input has ended."""
    running = set()
    with suppress(KeyboardInterrupt):
        for request in map(json.loads, sys.stdin):
            if "poll" in request:
                ended, status = os.waitpid(request["poll"], os.WNOHANG)
                running.discard(ended)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif answer := os.fork():
                running.add(answer)
            else:
                return request
            print(json.dumps(answer), flush=True)
    for pid in running:
        os.kill(pid, signal.SIGKILL)
    return None


def _become(arguments, environment, log):
    os.chdir(Path(log).parent)
    os.environ.clear()
    os.environ.update(environment)
    with Path(os.devnull).open() as nothing, Path(log).open("ab") as output:
        for descriptor, file in enumerate((nothing, output, output)):
            os.dup2(file.fileno(), descriptor)
    if arguments[0] == "-m":
        sys.argv = arguments[1:]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.argv = arguments
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    for module in PRELOADED:
        importlib.import_module(module)
    sys.modules["taxoroute.cli.main"].command()
    gc.freeze()  # A collection would copy every page of these modules into the fork.
    if launch := _serve():
        _become(**launch)
