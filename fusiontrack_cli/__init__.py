"""FusionTrack: follow every person in a video."""

from typing import TYPE_CHECKING, Any

from fusiontrack_cli.runtime.threads import share_cores

if TYPE_CHECKING:
    from fusiontrack_cli.data.tracks import Tracks
    from fusiontrack_cli.tracking.tracker import Tracker

__all__ = ["Tracker", "Tracks"]

share_cores()


def __getattr__(name: str) -> Any:
    """Importing torch takes a second, which `fusiontrack --help` should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from fusiontrack_cli.tracking import tracker

    return getattr(tracker, name)
