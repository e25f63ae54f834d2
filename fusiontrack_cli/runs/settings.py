"""The tracker's settings, from the command line and from a TOML file."""

import math
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import msgspec

from fusiontrack_cli.errors import InputError
from fusiontrack_cli.startup import import_torch

if TYPE_CHECKING:
    from fusiontrack_cli.tracking.tracker import Tracker

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class TrackerSettings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """None leaves a setting to the model."""

    conf: Fraction | None = None
    size: Annotated[int, msgspec.Meta(ge=64, le=4096)] | None = None
    max_lost: Annotated[float, msgspec.Meta(gt=0, le=3600)] | None = None
    rate: Annotated[float, msgspec.Meta(gt=0)] | Literal["all"] | None = None
    nms_iou: Fraction | None = None

    def to_toml(self) -> str:
        """The text of a file that `--settings` reads."""
        values = msgspec.to_builtins(self)
        return "".join(f"{key} = {msgspec.json.encode(value).decode()}\n" for key, value in values.items())

    def tracker(
        self, model: str = "default", device: str | None = None, class_names: list[str] | None = None
    ) -> "Tracker":
        import_torch()
        from fusiontrack_cli.tracking.tracker import Tracker

        values = msgspec.structs.asdict(self)
        values["rate"] = math.inf if self.rate == "all" else self.rate
        return Tracker(model, device, class_names=class_names, **values)


def tracker_settings(file: Path | None = None, **options: float | None) -> TrackerSettings:
    """The settings in `file`, with each option that is not None in place of the file's."""
    try:
        values = tomllib.loads(file.read_text("utf-8-sig")) if file else {}
        msgspec.convert(values, TrackerSettings)
    except (ValueError, msgspec.ValidationError) as error:
        known = ", ".join(TrackerSettings.__struct_fields__)
        raise InputError(
            f"{file}: {str(error).replace('$.', '')}. It should be TOML that sets any of {known}."
        ) from error
    values |= {key: value for key, value in options.items() if value is not None}
    if values.get("rate") == math.inf:
        values["rate"] = "all"
    try:
        return msgspec.convert(values, TrackerSettings)
    except msgspec.ValidationError as error:
        cause, _, key = str(error).partition(" - at `$.")
        raise InputError(f"--{key.strip('`').replace('_', '-')}: {cause.replace('`', '')}.") from error
