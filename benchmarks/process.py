"""A contender's process, watched from outside through Linux's /proc."""

import re
import time
from pathlib import Path

import psutil


class Process:
    def __init__(self, popen, log_file):
        self._popen, self._log_file = popen, log_file
        self._watched = psutil.Process(popen.pid)

    def cpu_seconds(self):
        """User and system time, over all threads and child processes."""
        return sum(sum(each.cpu_times()[:2]) for each in self._family())

    def peak_megabytes(self):
        """Pages that a child shares with its parent count twice."""
        texts = (Path(f"/proc/{each.pid}/status").read_text() for each in self._family())
        return sum(int(re.search(r"VmHWM:\s*(\d+) kB", text)[1]) for text in texts) * 1024 / 1e6

    def _family(self):
        children = Path(f"/proc/{self._popen.pid}/task/{self._popen.pid}/children").read_text()
        return [self._watched, *(psutil.Process(int(pid)) for pid in children.split())]

    def forget_peak(self):
        Path(f"/proc/{self._popen.pid}/clear_refs").write_text("5")

    def share_of_core(self, seconds):
        """Watch for this long."""
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds

    def wait_for(self, condition, *, interval=0.05, timeout=180):
        """Give the condition's first true value. If the process ends or stalls, show its log."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            if self._popen.poll() is not None or time.monotonic() > deadline:
                log = self._log_file.read_text(errors="replace")[-3000:]
                raise RuntimeError(f"{self._log_file.stem} ended or stalled. Its log ends:\n{log}")
            time.sleep(interval)
        return result
