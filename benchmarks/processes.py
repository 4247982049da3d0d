"""Measuring a whole process."""

import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts from that of its parent, so a small process stands between it and the benchmark.
_PARENT = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Measured(NamedTuple):
    seconds: float
    cpu_seconds: float
    memory_mb: int  # at its peak


def measure(*arguments):
    """Run Python with these arguments."""
    result = subprocess.run([sys.executable, "-c", _PARENT, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seconds, cpu_seconds, memory_kb = map(float, result.stdout.split())
    return Measured(round(seconds, 2), round(cpu_seconds, 2), round(memory_kb / 1000))
