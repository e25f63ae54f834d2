"""`seqinfo.ini`, which describes a MOTChallenge sequence."""

import configparser
from dataclasses import dataclass
from pathlib import Path

from fusiontrack_cli.data.text import open_text, positive_number
from fusiontrack_cli.errors import InputError


@dataclass(frozen=True)
class SeqInfo:
    """None where the file does not say. size: width, height."""

    name: str | None = None
    fps: float | None = None
    length: int | None = None
    size: tuple[int, int] | None = None
    image_folder: str = "img1"


def read_seqinfo(folder: str | Path) -> SeqInfo:
    """What `folder/seqinfo.ini` says. Without that file, nothing is known."""
    path = Path(folder) / "seqinfo.ini"
    if not path.exists():
        return SeqInfo()
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=(";", "#"))
    with open_text(path, limit=1 << 20) as file:
        try:
            parser.read_file((line.strip() for line in file), path.name)
        except configparser.Error as error:
            raise InputError(f"{path}: {' '.join(error.message.split())[:200]}") from None
    sections = [name for name in parser.sections() if name.strip().lower() == "sequence"]
    if not sections:
        raise InputError(f"{path}: there is no [Sequence] section.")
    entries = {key: value.strip("\"'") for key, value in parser[sections[0]].items()}

    def number(key: str, whole: bool = True) -> float:
        """0 if the key is absent."""
        if not (text := entries.get(key.lower())):
            return 0
        if (value := positive_number(text)) is None or (whole and value % 1):
            raise InputError(f"{path}: {key} is {text!r}, and must be a positive {'whole ' * whole}number.")
        return value

    width, height = int(number("imWidth")), int(number("imHeight"))
    return SeqInfo(
        name=entries.get("name") or None,
        fps=number("frameRate", whole=False) or None,
        length=int(number("seqLength")) or None,
        size=(width, height) if width and height else None,
        image_folder=entries.get("imdir") or "img1",
    )


def seqinfo_text(name: str, fps: float, length: int, size: tuple[int, int]) -> str:
    return (
        f"[Sequence]\nname={name}\nimDir=img1\nframeRate={fps:g}\nseqLength={length}\n"
        f"imWidth={size[0]}\nimHeight={size[1]}\nimExt=.jpg\n"
    )
