"""What a track has matched: its recent boxes and ReID embeddings. The pair features compare objects with this."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from fusiontrack_cli.model.boxes import warped
from fusiontrack_cli.model.rows import Rows, choose

LENGTH = 32
RATES = (1, 1 / 4, 1 / 32)
"""Of the running means of the ReID embedding: the latest, about the last 4, and about the last 32."""
MEMORIES = len(RATES)


@dataclass(frozen=True)
class History(Rows):
    """The latest match comes first. A young track repeats its first one.

    xyxy:         (batch, tracks, LENGTH, 4), moved along with the camera
    ages, scores: (batch, tracks, LENGTH); ages in seconds
    embeddings:   (batch, tracks, MEMORIES, reid_dim), not normalised
    likeness:     (batch, tracks, MEMORIES), how alike its matches usually are to each memory
    count:        (batch, tracks), the number of matches
    """

    xyxy: Tensor
    ages: Tensor
    scores: Tensor
    embeddings: Tensor
    likeness: Tensor
    count: Tensor

    @staticmethod
    def begun(xyxy: Tensor, scores: Tensor, embeddings: Tensor) -> "History":
        """From one match: (batch, tracks, 4), (batch, tracks) and (batch, tracks, reid_dim)."""
        return History(
            xyxy=xyxy[:, :, None].repeat(1, 1, LENGTH, 1),
            ages=scores.new_zeros(*scores.shape, LENGTH),
            scores=scores[..., None].repeat(1, 1, LENGTH),
            embeddings=_weighted(embeddings, scores).repeat(1, 1, MEMORIES, 1),
            likeness=scores.new_zeros(*scores.shape, MEMORIES),
            count=torch.ones_like(scores),
        )

    def advanced(self, elapsed: Tensor, camera: Tensor) -> "History":
        return self.replace(xyxy=warped(self.xyxy, camera), ages=self.ages + elapsed[:, None, None])

    def similarity(self, embeddings: Tensor) -> Tensor:
        """Cosines with each memory: (batch, tracks, n, reid_dim) gives (batch, tracks, n, MEMORIES)."""
        return (embeddings @ F.normalize(self.embeddings, dim=-1).mT).float()

    def appended(self, matched: Tensor, xyxy: Tensor, scores: Tensor, embeddings: Tensor) -> "History":
        """With a new match for the tracks marked in `matched`, (batch, tracks)."""
        rates = torch.stack([(1 / (self.count + 1)).clamp(min=rate) for rate in RATES], -1)
        similarity = self.similarity(embeddings[:, :, None])[:, :, 0]
        longer = History(
            xyxy=torch.cat([xyxy[:, :, None], self.xyxy[:, :, :-1]], 2),
            ages=F.pad(self.ages[..., :-1], (1, 0)),
            scores=torch.cat([scores[..., None], self.scores[..., :-1]], 2),
            embeddings=torch.lerp(self.embeddings, _weighted(embeddings, scores), rates[..., None]),
            likeness=torch.lerp(self.likeness, similarity, (1 / self.count[..., None]).clamp(min=0.1)),
            count=self.count + 1,
        )
        return longer.map(lambda new, old: choose(matched, new, old), self)


def _weighted(embeddings: Tensor, scores: Tensor) -> Tensor:
    """A doubtful detection is often half hidden, so it counts for less."""
    return (embeddings * (0.05 + scores[..., None] ** 2))[:, :, None]
