"""FusionTrack: follow the people, vehicles and animals in a video."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fusiontrack_cli.runtime.threads import share_cores

if TYPE_CHECKING:
    from fusiontrack_cli.data.tracks import Tracks
    from fusiontrack_cli.errors import InputError
    from fusiontrack_cli.media.source import open_source
    from fusiontrack_cli.tracking.tracker import Tracker

__all__ = ["InputError", "Tracker", "Tracks", "open_source"]
_HOMES = {"InputError": "errors", "Tracker": "tracking.tracker", "Tracks": "data.tracks", "open_source": "media.source"}

share_cores()


def __getattr__(name: str) -> Any:
    """Importing torch takes a second, which `fusiontrack --help` should not wait for."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
