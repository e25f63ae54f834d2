"""A tracker's boxes, sorted frame by frame into right and wrong ones. The counts are those of `eval`."""

from dataclasses import dataclass, replace

import numpy as np

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.truth import GroundTruth
from fusiontrack_cli.evaluation.identities import identities, switches
from fusiontrack_cli.evaluation.pairing import pair


@dataclass(frozen=True)
class Mistakes:
    """frames: the labelled ones;  found, right: the true boxes and the results that match them

    switched: the first box under each new ID;  former: (switched,), the ID that its object had before
    """

    frames: range
    found: Boxes
    right: Boxes
    missed: Boxes
    false: Boxes
    switched: Boxes
    former: np.ndarray

    @staticmethod
    def of(truth: GroundTruth, results: Boxes, frames: range) -> "Mistakes":
        """A result file names no classes, so all labelled classes count as one."""
        rows = truth.rows.with_distinct_ids()
        merged = replace(truth, rows=replace(rows, classes=np.zeros_like(rows.classes)))
        pairing = pair(merged, results, 0, frames)
        people = identities(pairing, "")
        spells, changes = [spell for who in people for spell in who.spells], switches(people)
        found = Boxes.concatenate(spell.truth for spell in spells)
        right = Boxes.concatenate(spell.given for spell in spells)
        switched = Boxes.concatenate(change.after.given[:1] for change in changes)
        former = np.array([change.before.id for change in changes], np.int64)
        missed, false = _without(pairing.truth, found), _without(pairing.results, right)
        return Mistakes(frames, found, right, missed, false, switched, former)

    def of_track(self, track: int) -> "Mistakes":
        """Those of one ID. Misses belong to none."""
        mine, involved = self.right.ids == track, (self.switched.ids == track) | (self.former == track)
        false, switched = self.false[self.false.ids == track], self.switched[involved]
        return Mistakes(
            self.frames, self.found[mine], self.right[mine], Boxes.of(), false, switched, self.former[involved]
        )


def _without(boxes: Boxes, part: Boxes) -> Boxes:
    both = Boxes.concatenate([boxes, part])
    _, index, counts = np.unique(
        np.column_stack([both.frames, both.ids]), axis=0, return_index=True, return_counts=True
    )
    return both[index[counts == 1]]
