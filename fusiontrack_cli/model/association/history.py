"""What a track has seen: its recent boxes and how it has looked. The pair features compare objects with this."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fusiontrack_cli.model.boxes import warped
from fusiontrack_cli.model.rows import Rows, choose

LENGTH = 32
MEMORIES = 3
"""Running means of the signature: the latest, about the last 4, and about the last 32."""


@dataclass(frozen=True)
class History(Rows):
    """The latest sighting comes first. A young track repeats its first one.

    xyxy:         (batch, tracks, LENGTH, 4), moved along with the camera
    ages, scores: (batch, tracks, LENGTH); ages in seconds
    signatures:   (batch, tracks, MEMORIES, signature_dim), not normalised
    likeness:     (batch, tracks, MEMORIES), how alike its sightings usually are to each memory
    count:        (batch, tracks), the number of sightings
    """

    xyxy: Tensor
    ages: Tensor
    scores: Tensor
    signatures: Tensor
    likeness: Tensor
    count: Tensor

    @staticmethod
    def begun(xyxy: Tensor, scores: Tensor, signatures: Tensor) -> "History":
        """From one sighting: (batch, tracks, 4), (batch, tracks) and (batch, tracks, signature_dim)."""
        return History(
            xyxy=xyxy[:, :, None].repeat(1, 1, LENGTH, 1),
            ages=scores.new_zeros(*scores.shape, LENGTH),
            scores=scores[..., None].repeat(1, 1, LENGTH),
            signatures=_weighted(signatures, scores).repeat(1, 1, MEMORIES, 1),
            likeness=scores.new_zeros(*scores.shape, MEMORIES),
            count=torch.ones_like(scores),
        )

    def advanced(self, elapsed: Tensor, camera: Tensor) -> "History":
        return self.replace(xyxy=warped(self.xyxy, camera), ages=self.ages + elapsed[:, None, None])

    def similarity(self, signatures: Tensor) -> Tensor:
        """Cosines with each memory: (batch, tracks, n, signature_dim) gives (batch, tracks, n, MEMORIES)."""
        return (signatures @ F.normalize(self.signatures, dim=-1).mT).float()

    def appended(self, seen: Tensor, xyxy: Tensor, scores: Tensor, signatures: Tensor) -> "History":
        """With a new sighting for the tracks marked in `seen`, (batch, tracks)."""
        powers = torch.arange(MEMORIES, device=seen.device)
        rates = torch.maximum(torch.exp2(-0.5 * powers * (powers + 3)), 1 / (self.count[..., None] + 1))
        similarity = self.similarity(signatures[:, :, None])[:, :, 0]
        longer = History(
            xyxy=torch.cat([xyxy[:, :, None], self.xyxy[:, :, :-1]], 2),
            ages=F.pad(self.ages[..., :-1], (1, 0)),
            scores=torch.cat([scores[..., None], self.scores[..., :-1]], 2),
            signatures=torch.lerp(self.signatures, _weighted(signatures, scores), rates[..., None]),
            likeness=torch.lerp(self.likeness, similarity, (1 / self.count[..., None]).clamp(min=0.1)),
            count=self.count + 1,
        )
        return longer.map(lambda new, old: choose(seen, new, old), self)


def _weighted(signatures: Tensor, scores: Tensor) -> Tensor:
    """A doubtful detection is often half hidden, so it counts for less."""
    return (signatures * (0.05 + scores[..., None] ** 2))[:, :, None]
