"""A real worker process, seen only from outside: signals, HTTP and its log."""

import functools
import json
import subprocess
import sys
import urllib.error
import urllib.request

import psutil
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

from tests.support.fork_server import Fork
from tests.support.waiting import wait_for

LOOPBACK = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Metrics(list):
    """Samples from one scrape, or from several added together."""

    def named(self, name, **labels):
        """The samples of `taxoroute_<name>` that carry these labels."""
        wanted = {key: str(value) for key, value in labels.items()}.items()
        return [s for s in self if s.name == f"taxoroute_{name}" and wanted <= s.labels.items()]

    def sum(self, name, **labels):
        return sum(sample.value for sample in self.named(name, **labels))


@functools.lru_cache(maxsize=50_000)
def _name_and_labels(series):
    """The parser is slow, and from one scrape to the next only the values change."""
    [family] = text_string_to_metric_families(f"{series} 0")
    return family.samples[0][:2]


class Worker:
    def __init__(self, name, command, environment, log_file, *, forked):
        self.name = name
        self.forked = forked and command[0] == sys.executable
        self.url = f"http://127.0.0.1:{environment['TAXOROUTE_HTTP_PORT']}"
        self.command = command
        self.environment = environment
        self.log_file = log_file
        self.start()

    def start(self):
        """Start, or start again with the same settings and state folder."""
        with self.log_file.open("ab") as log:
            if self.forked:
                self.process = Fork(self.command, self.environment, self.log_file.absolute())
            else:
                self.process = subprocess.Popen(
                    self.command,
                    env=self.environment,
                    cwd=self.log_file.parent,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                )
        return self

    def stop(self, timeout=30):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(timeout)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def processes(self):
        """The worker's own, and then its scorer's, if that has one."""
        own = psutil.Process(self.process.pid)
        return [own, *own.children()]

    def signal_all(self, number):
        """As a terminal or a container's runtime does."""
        for each in self.processes():
            each.send_signal(number)

    @property
    def running(self):
        return self.process.poll() is None

    def get(self, path):
        """The status and text of a page; status 0 while nothing answers."""
        try:
            with LOOPBACK.open(self.url + path, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return 0, ""

    def healthy(self):
        return self.get("/healthz")[0] == 200

    def ready(self):
        return self.get("/readyz")[0] == 200

    def wait_until_ready(self, timeout=90):
        wait_for(lambda: self.ready() or not self.running, f"{self.name} ready", timeout=timeout)
        assert self.running, f"{self.name} exited with status {self.process.returncode}"
        return self

    def metrics(self):
        lines = (line.rpartition(" ") for line in self.get("/metrics")[1].split("\n"))
        return Metrics(
            Sample(*_name_and_labels(series), float(value))
            for series, _, value in lines
            if series and not series.startswith("#")
        )

    def status(self):
        return json.loads(self.get("/status.json")[1])

    @property
    def log(self):
        """All that the worker has printed, over every start."""
        return self.log_file.read_text(errors="replace")

    def events(self):
        """The log's complete JSON lines."""
        lines = self.log.splitlines()
        return [json.loads(line) for line in lines if line.startswith("{") and line.endswith("}")]
