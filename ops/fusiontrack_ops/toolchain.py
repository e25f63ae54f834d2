"""What Triton needs of the machine. It builds its launcher from C at first use, which slim images and Debian's own
Python are not equipped for.
"""

import os
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from sysconfig import get_path


def missing_for_triton() -> str | None:
    if not find_spec("triton"):
        return "Triton"
    if not (os.getenv("CC") or which("gcc") or which("clang")):
        return "a C compiler"
    if not Path(get_path("include"), "Python.h").is_file():
        return "Python.h (the package python3-dev on Debian)"
    return None
