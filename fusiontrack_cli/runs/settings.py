"""The tracker's settings in a TOML file."""

import tomllib
from pathlib import Path

import msgspec

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.tracking.settings import TrackerSettings


def to_toml(settings: TrackerSettings) -> str:
    """The text of a file that `--settings` reads."""
    return "".join(f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in settings.chosen().items())


def tracker_settings(file: Path | None = None, **options: float | None) -> TrackerSettings:
    """The settings in `file`, with each option that is not None in place of the file's."""
    try:
        saved = TrackerSettings.checked(tomllib.loads(file.read_text("utf-8-sig")) if file else {})
    except ValueError as error:
        known = ", ".join(TrackerSettings.__struct_fields__)
        raise InputError(f"{file}: {error}. It should be TOML that sets any of {known}.") from None
    except InputError as error:
        raise InputError(f"{file}: {error}") from None
    return TrackerSettings.checked(saved.chosen() | {key: value for key, value in options.items() if value is not None})
