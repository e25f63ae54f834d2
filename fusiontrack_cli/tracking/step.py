"""The frame step (FusionTrack, Figure 2), which training and tracking both run."""

from dataclasses import dataclass
from functools import partial

from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Observation, TrackOutputs
from fusiontrack_cli.model.rows import pack, take
from fusiontrack_cli.runtime.graphs import FIXED_SHAPES
from fusiontrack_cli.tracking.manager import Manager
from fusiontrack_cli.tracking.tracklets import Tracklets, TrackUpdate

MAX_BIRTHS = 256
"""In one frame. The least confident of any more wait for the next."""


@dataclass(frozen=True)
class Step:
    """The tracklets that entered the decoder, its outputs and the manager's update for each, and those after it."""

    before: Tracklets
    outputs: TrackOutputs
    update: TrackUpdate
    after: Tracklets


def step(model: FusionTrack, manager: Manager, observation: Observation, tracklets: Tracklets) -> Step:
    before = tracklets.advanced(model, observation, manager.config.max_lost)
    outputs = model.decoder.track_branch(observation, before.queries(model), partial(manager.match, before))
    update = manager.track_update(before, outputs)
    objects = outputs.newborn or observation.objects
    births = manager.births(before, update, objects, outputs.newborn is not None)

    after = before.updated(model, update, objects)
    fixed = FIXED_SHAPES.get()
    if fixed or births.born.any():
        index = pack(births.born, MAX_BIRTHS, objects.scores)
        newborn = objects.replace(valid=births.born).take(index)
        after = after.extended(Tracklets.born(model, newborn, take(births.uids, index), take(births.reported, index)))
    if fixed or not after.alive.all() or after.alive.shape[1] > manager.config.max_tracks:
        after = after.take(pack(after.alive, manager.config.max_tracks, -after.lost))
    return Step(before, outputs, update, after)
