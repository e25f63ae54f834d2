"""A zip of result files, laid out as a benchmark's server wants it."""

import io
import zipfile
from pathlib import Path


def submission_zip(results: Path, names: list[str]) -> bytes:
    """MOTChallenge wants `NAME.txt` at the zip's root, and DanceTrack in a folder named `tracker`."""
    folder = "tracker/" if all(name.lower().startswith("dancetrack") for name in names) else ""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for name in names:
            archive.write(results / f"{name}.txt", f"{folder}{name}.txt")
    return content.getvalue()
