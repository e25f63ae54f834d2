"""The outcome of evaluating a split, and its JSON form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.sequences import LabelledSequence
from fusiontrack_cli.evaluation.compare import Comparison
from fusiontrack_cli.evaluation.identities import Identity, identities
from fusiontrack_cli.evaluation.metrics import Scores, combine, pair_classes, score_pairings

HEADLINE = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "MT", "ML", "IDSW")


@dataclass(frozen=True)
class ScoredVideo:
    """people: each true identity's history, if it was asked for."""

    sequence: LabelledSequence
    scores: Scores
    people: list[Identity]


@dataclass(frozen=True)
class Evaluation:
    """title: what was scored, and how it was made."""

    title: str
    videos: list[ScoredVideo]
    comparison: Comparison | None = None

    @cached_property
    def scores(self) -> dict[str, Scores]:
        return {video.sequence.name: video.scores for video in self.videos}

    @cached_property
    def combined(self) -> Scores:
        return combine(self.scores.values())

    @property
    def classes(self) -> dict[str, Scores]:
        """Each class over all videos; nothing where people are all there is."""
        return {} if list(self.combined.classes) == ["person"] else self.combined.classes

    @property
    def notes(self) -> list[str]:
        """Whatever was left out of the scores."""
        notes = []
        for sequence in (video.sequence for video in self.videos):
            notes += [f"{sequence.name}: {note}." for note in sequence.truth.notes]
            if sequence.partial and (frames := sequence.scored_frames):
                notes.append(f"{sequence.name}: only the labelled frames, {frames[0]} to {frames[-1]}, are scored.")
        return notes

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {"sequences": _summaries(self.scores), "combined": self.combined.summary()}
        if self.classes:
            document["classes"] = _summaries(self.classes)
            for name, scores in self.scores.items():
                document["sequences"][name]["classes"] = _summaries(scores.classes)
        if (comparison := self.comparison) is not None:
            document["comparison"] = {
                "with": comparison.name,
                "sequences": comparison.differences,
                "combined": comparison.combined,
                "HOTA_interval": comparison.interval,
            }
        return document


def score_video(sequence: LabelledSequence, results: Boxes, class_names: list[str], explain: bool) -> ScoredVideo:
    pairings = pair_classes(sequence, results, class_names)
    people = [who for name, pairing in pairings.items() for who in identities(pairing, name)] if explain else []
    return ScoredVideo(sequence, score_pairings(pairings, sequence.name), people)


def _summaries(scores: dict[str, Scores]) -> dict[str, Any]:
    return {name: value.summary() for name, value in scores.items()}
