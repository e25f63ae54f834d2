"""Any frame of a sequence, quickly. A video is unpacked into pictures once, since seeking in it is slow."""

import hashlib
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from PIL import Image


class FrameStore:
    """folder: where videos are unpacked; each keeps a subfolder there, which a later run finds again."""

    def __init__(self, pixels: Path, folder: Path) -> None:
        from fusiontrack_cli.media.images import ImageFolder
        from fusiontrack_cli.media.source import open_source

        source = open_source(pixels)
        self.fps = source.fps
        self._images = source if isinstance(source, ImageFolder) else None
        if self._images is not None:
            self.numbers = set(range(1, (source.length or 0) + 1))
            return
        with (pixels / "video.mp4" if pixels.is_dir() else pixels).open("rb") as file:
            self._folder = folder / hashlib.file_digest(file, "sha256").hexdigest()[:16]
        if not self._folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as temporary, ThreadPoolExecutor() as pool:
                partial = Path(temporary, "frames")
                partial.mkdir()
                pictures = ((partial / f"{frame.number}.jpg", Image.fromarray(frame.rgb())) for frame in source)
                while chunk := list(islice(pictures, 32)):
                    list(pool.map(lambda item: item[1].save(item[0], quality=93), chunk))
                if not self._folder.is_dir():
                    partial.rename(self._folder)
        self.numbers = {int(path.stem) for path in self._folder.iterdir()}

    def picture(self, number: int) -> Image.Image:
        if self._images is not None:
            return Image.fromarray(next(self._images.frames(number)).rgb())
        with Image.open(self._folder / f"{number}.jpg") as picture:
            picture.load()
            return picture
