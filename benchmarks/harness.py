"""What a part is given: its inputs, its peers, and ways to time a job."""

import importlib
import importlib.util
import subprocess
import sys
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]

# A process starts with its parent's peak of memory, so a small one stands between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes)
"""


class NotRun(Exception):
    """A part lacks what it needs, and says what."""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


@dataclass
class Bench:
    """One for each part. `scratch` is an empty folder that goes when the part ends."""

    scratch: Path
    folder: Path | None = None
    is_quick: bool = False
    counts_cpu: bool = False
    is_reduced: bool = False

    @property
    def data(self):
        """The folder of public tables."""
        if self.folder is None:
            raise NotRun("it needs --data")
        return self.folder

    def size(self, full, *, quick):
        """Rows, splits, tables or anything else of which the quick mode takes less."""
        self.is_reduced |= self.is_quick
        return quick if self.is_quick else full

    def peer(self, name):
        """Another project's module."""
        package = name.partition(".")[0]
        if importlib.util.find_spec(package) is None:
            raise NotRun(f"it needs {package}, from --peers")
        return importlib.import_module(name)

    def timed(self, job, *arguments, **options):
        """The job's result, and its seconds."""
        clock = time.process_time if self.counts_cpu else time.perf_counter
        start = clock()
        return job(*arguments, **options), clock() - start

    def seconds(self, *jobs, repeats=1):
        """Each job's best time. They take turns, so that a slow spell falls on them all."""
        turns = [[self.timed(job)[1] for job in jobs] for _ in range(repeats)]
        return [min(each) for each in zip(*turns, strict=True)]

    def python(self, *arguments):
        """The time and the peak memory of a new interpreter."""
        line = [sys.executable, "-Sc", _LAUNCHER, sys.executable, *map(str, arguments)]
        done = subprocess.run(line, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr)
        wall, cpu, megabytes = map(float, done.stdout.split())
        return Cost(cpu if self.counts_cpu else wall, megabytes)

    def alone(self, function, *literals):
        """The same for one call to a module's function."""
        name = function.__name__
        return self.python("-c", f"from {function.__module__} import {name}; {name}(*{literals})")


def allocated(job):
    """The peak of the bytes that Python and NumPy allocate during a job."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
