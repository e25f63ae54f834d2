"""The state of every track (FusionTrack, section 3.5), as one set of tensors."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusiontrack_cli.model.association.class_votes import ClassVotes
from fusiontrack_cli.model.association.history import History
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.queries import Objects, Observation, TrackQueries
from fusiontrack_cli.model.rows import Rows, choose, take

LONGEST_BLINK = 1.0
"""Seconds. So long between two observations is not being lost, however small `max_lost` is."""


@dataclass(frozen=True)
class Verdict(Rows):
    """A manager's view of each track after the decoder. All are (batch, tracks, ...).

    queries, xyxy, scores: those of the track's best slot
    seen:   the track was found, so its prediction updates the tracklet
    claims: the object that it claimed, or -1
    shown:  it is reported in this frame
    kept:   it lives on
    """

    queries: Tensor
    xyxy: Tensor
    scores: Tensor
    seen: Tensor
    claims: Tensor
    shown: Tensor
    kept: Tensor


@dataclass(frozen=True)
class Tracklets(Rows):
    """All are (batch, tracks, ...). Rows that are not `alive` are padding.

    keys:       unique for each tracklet; in training, the true identity, or below 0 for a fake
    xyxy, confidence, shown: this frame's box and score, and whether they are reported
    memory, scores, lost:    the appearance and the score at the last update, and the seconds since
    motion:     the state of the Kalman filter or the position predictor
    """

    alive: Tensor
    keys: Tensor
    votes: ClassVotes
    xyxy: Tensor
    confidence: Tensor
    shown: Tensor
    memory: Tensor
    scores: Tensor
    lost: Tensor
    motion: Tensor
    history: History

    @property
    def classes(self) -> Tensor:
        """Each one's commonest class so far."""
        return self.votes.classes[..., 0]

    @staticmethod
    def born(model: FusionTrack, objects: Objects, keys: Tensor, shown: Tensor) -> "Tracklets":
        """A tracklet for each valid object."""
        return Tracklets(
            alive=objects.valid,
            keys=keys,
            votes=ClassVotes.begun(objects.classes),
            xyxy=objects.xyxy,
            confidence=objects.scores,
            shown=shown & objects.valid,
            memory=model.memory.begin(objects.queries, objects.scores),
            scores=objects.scores,
            lost=torch.zeros_like(objects.scores),
            motion=model.motion.begin(objects.xyxy),
            history=History.begun(objects.xyxy, objects.scores, objects.signatures),
        )

    @staticmethod
    def none(model: FusionTrack, batch: int, device: torch.device) -> "Tracklets":
        """No tracks: a single row of padding, so that no tensor is ever empty."""
        config = model.config

        def zeros(*shape: int) -> Tensor:
            return torch.zeros(batch, 1, *shape, device=device)

        queries = zeros(config.layers + 1, config.dim)
        nothing = zeros().bool(), zeros(), zeros().long(), zeros(4), zeros(config.signature_dim)
        with torch.no_grad():
            return Tracklets.born(model, Objects(*nothing, queries, queries, queries), zeros().long(), zeros().bool())

    def advanced(self, model: FusionTrack, observation: Observation, max_lost: float) -> "Tracklets":
        """Moved on to the observation's time and camera. None outlives a cut, or `max_lost` seconds."""
        lost = self.lost + observation.elapsed[:, None]
        just_seen = (self.lost == 0) & (lost <= LONGEST_BLINK)
        return self.replace(
            alive=self.alive & ((lost <= max_lost) | just_seen) & ~observation.cut[:, None],
            lost=lost,
            motion=model.motion.predict(self.motion, observation.elapsed, observation.camera),
            history=self.history.advanced(observation.elapsed, observation.camera),
        )

    def queries(self, model: FusionTrack) -> TrackQueries:
        queries = model.memory.recall(self.memory, self.scores, self.lost)
        anchors = model.motion.anchors(self.motion)
        return TrackQueries(self.alive, model.has_learnt(self.classes), self.votes, queries, anchors, self.history)

    def updated(self, model: FusionTrack, verdict: Verdict, objects: Objects) -> "Tracklets":
        """The tracks that were seen take on their predictions; the others stay as they were last seen."""
        seen, claimed, index = verdict.seen, verdict.claims >= 0, verdict.claims.clamp(min=0)
        history = self.history.appended(
            seen,
            choose(claimed, take(objects.xyxy, index), verdict.xyxy),
            choose(claimed, take(objects.scores, index), verdict.scores),
            take(objects.signatures, index) * claimed[..., None],
        )
        return self.replace(
            alive=verdict.kept,
            votes=self.votes.added(claimed, take(objects.classes, index)),
            xyxy=verdict.xyxy,
            confidence=verdict.scores,
            shown=verdict.shown & verdict.kept,
            memory=choose(seen, model.memory.update(self.memory, verdict.queries, verdict.scores), self.memory),
            scores=choose(seen, verdict.scores, self.scores),
            lost=self.lost * ~seen,
            motion=choose(seen, model.motion.update(self.motion, verdict.xyxy), self.motion),
            history=history,
        )
