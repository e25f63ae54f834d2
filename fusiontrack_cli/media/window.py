"""A window for `--show`. It is a process of its own, because OpenCV's window can hang in one that has loaded PyAV."""

import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from fusiontrack_cli.errors import InputError

if TYPE_CHECKING:
    import av

LONGEST_SIDE = 1280
READY = b"ready\n"


def check_display() -> None:
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError(
            "--show: there is no display here (DISPLAY is not set). Leave it out, and watch the .mp4 file."
        )


class Window:
    """Shows pictures until it is closed, or Q or Esc is pressed. One that comes while it is busy is left out."""

    def __init__(self, title: str, size: tuple[int, int]) -> None:
        check_display()
        scale = min(1.0, LONGEST_SIDE / max(size))
        self._size = [max(1, round(side * scale)) for side in size]
        command = [sys.executable, "-P", "-m", __name__, title, *map(str, self._size)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        )
        assert self._process.stdout is not None
        said = []
        for line in self._process.stdout:
            if line.replace(b"\r", b"") == READY:
                break
            said += [line.decode(errors="replace").strip()] if line.strip() else []
        else:
            self._process.communicate()
            raise InputError(f"--show: no window could be opened, so leave it out. {' '.join(said[-1:])}")
        self._thread = ThreadPoolExecutor(1)
        self._sending: Future[None] = self._thread.submit(lambda: None)

    @property
    def is_open(self) -> bool:
        return self._process.poll() is None

    def show(self, picture: "av.VideoFrame") -> None:
        if self._sending.done():
            bgr = picture.to_ndarray(width=self._size[0], height=self._size[1], format="bgr24", threads=1)
            self._sending = self._thread.submit(self._send, bgr.tobytes())

    def close(self) -> None:
        self._process.kill()
        self._thread.shutdown()
        self._process.communicate()

    def _send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # it was closed
            self._process.stdin.write(data)
            self._process.stdin.flush()


def _serve(title: str, width: int, height: int) -> None:
    try:
        import cv2
    except ImportError as error:
        sys.exit(f"OpenCV can't be loaded ({error}). On Debian or Ubuntu, install libgl1.")
    cv2.imshow(title, np.zeros((height, width, 3), np.uint8))
    cv2.waitKey(1)
    os.write(1, READY)
    for output in (1, 2):  # nobody reads them from here on
        os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    with ThreadPoolExecutor(1) as thread:
        while True:
            reading = thread.submit(sys.stdin.buffer.read, width * height * 3)
            while True:  # the window stays alive while no picture comes
                if cv2.waitKey(5) in (ord("q"), 27) or cv2.getWindowProperty(title, cv2.WND_PROP_VISIBLE) < 1:
                    os._exit(0)
                if reading.done():
                    break
            if len(data := reading.result()) < width * height * 3:
                return
            cv2.imshow(title, np.frombuffer(data, np.uint8).reshape(height, width, 3))


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
