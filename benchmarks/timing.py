"""What a whole command costs."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence

FUSIONTRACK = (sys.executable, "-m", "fusiontrack_cli")


def timed(command: Sequence[object]) -> tuple[float, float]:
    """Its seconds and its peak megabytes. If it fails, the benchmark ends with what it said."""
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return time.perf_counter() - start, usage.ru_maxrss / 1024
