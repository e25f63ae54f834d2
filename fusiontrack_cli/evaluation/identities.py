"""Which ID each true identity was given, and when that changed. The matching is CLEAR's, so switches add up to IDSW."""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.evaluation.pairing import Pairing, best_matches

KEEP_BONUS = 1000  # CLEAR keeps the last frame's matches wherever they still overlap


@dataclass(frozen=True, eq=False)
class Spell:
    """The frames in which one identity had one ID, with no other ID in between. Its boxes, true and given."""

    truth: Boxes
    given: Boxes

    @property
    def id(self) -> int:
        return int(self.given.ids[0])


@dataclass(frozen=True, eq=False)
class Identity:
    """One true object. frames: where it is labelled."""

    id: int
    class_name: str
    frames: np.ndarray
    spells: list[Spell]


@dataclass(frozen=True, eq=False)
class Switch:
    """taken_from: the identity that last had the new ID, or None if nobody else had it."""

    identity: Identity
    before: Spell
    after: Spell
    taken_from: int | None

    @property
    def frame(self) -> int:
        return int(self.after.truth.frames[0])

    @property
    def harm(self) -> int:
        """The frames on its shorter side: those that stay wrong whichever of the two IDs is taken as right."""
        return min(len(self.before.truth), len(self.after.truth))


def identities(pairing: Pairing, class_name: str) -> list[Identity]:
    """In order of first appearance."""
    matches = _matches(pairing)
    order = np.argsort(pairing.truth.ids, kind="stable")
    found = []
    for rows in np.split(order, np.unique(pairing.truth.ids[order], return_index=True)[1])[1:]:
        matched = rows[matches[rows] >= 0]
        changes = np.flatnonzero(np.diff(pairing.results.ids[matches[matched]])) + 1
        spells = [
            Spell(pairing.truth[run], pairing.results[matches[run]]) for run in np.split(matched, changes) if len(run)
        ]
        found.append(Identity(int(pairing.truth.ids[rows[0]]), class_name, pairing.truth.frames[rows], spells))
    return sorted(found, key=lambda identity: (identity.frames[0], identity.id))


def switches(people: list[Identity]) -> list[Switch]:
    """All of them, the most harmful first."""
    spells = sorted(((who, spell) for who in people for spell in who.spells), key=_by_id_and_time)
    previous_holder: dict[Spell, int] = {}
    for _, holders in groupby(spells, key=lambda held: _by_id_and_time(held)[:2]):
        previous_holder |= {spell: last.id for (last, _), (who, spell) in pairwise(holders) if last is not who}
    found = [Switch(who, a, b, previous_holder.get(b)) for who in people for a, b in pairwise(who.spells)]
    return sorted(found, key=lambda switch: -switch.harm)


def _by_id_and_time(held: tuple[Identity, Spell]) -> tuple[str, int, int]:
    who, spell = held
    return who.class_name, spell.id, int(spell.truth.frames[0])


def _matches(pairing: Pairing) -> np.ndarray:
    """For each true box, its row in the results, or -1."""
    matches = np.full(len(pairing.truth), -1)
    true_rows = pairing.by_frame(np.arange(len(pairing.truth)), 0)
    result_rows = pairing.by_frame(np.arange(len(pairing.results)), 1)
    last: dict[int, int] = {}
    for iou, true, given in zip(pairing.overlaps, true_rows, result_rows, strict=True):
        if iou.size:
            true_ids, given_ids = pairing.truth.ids[true], pairing.results.ids[given]
            kept = np.array([last.get(id_, -1) for id_ in true_ids.tolist()])[:, None] == given_ids
            rows, columns = best_matches(iou, KEEP_BONUS * kept)
            matches[true[rows]] = given[columns]
            last = dict(zip(true_ids[rows].tolist(), given_ids[columns].tolist(), strict=True))
    return matches
