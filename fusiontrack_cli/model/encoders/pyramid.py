"""The encoder's output."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fusiontrack_cli.model.encoders.coco import CocoObjects


@dataclass(frozen=True)
class FeaturePyramid:
    """Feature maps of falling resolution, flattened as deformable attention takes them.

    values: (batch, cells, dim)
    shapes: each level's height and width
    size:   (batch, 2), the picture's width and height in the pixels that boxes use
    coco:   what DETR's decoder finds in the same pictures, if the model asks it
    """

    values: Tensor
    shapes: tuple[tuple[int, int], ...]
    size: Tensor
    coco: CocoObjects | None = None

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, items: slice) -> "FeaturePyramid":
        coco = self.coco and self.coco.map(lambda tensor: tensor[items])
        return FeaturePyramid(self.values[items], self.shapes, self.size[items], coco)

    @staticmethod
    def joined(parts: list["FeaturePyramid"]) -> "FeaturePyramid":
        """One batch out of several."""
        values, size = torch.cat([part.values for part in parts]), torch.cat([part.size for part in parts])
        coco = [part.coco for part in parts if part.coco]
        return FeaturePyramid(values, parts[0].shapes, size, CocoObjects.joined(coco) if coco else None)

    def finest(self) -> Tensor:
        """The first level, (batch, dim, height, width)."""
        height, width = self.shapes[0]
        return self.values[:, : height * width].unflatten(1, (height, width)).permute(0, 3, 1, 2)

    def cells(self) -> tuple[Tensor, Tensor]:
        """Each cell's centre and its size in pixels, both (batch, cells, 2)."""
        levels = []
        for height, width in self.shapes:
            ys, xs = ((torch.arange(n, device=self.size.device) + 0.5) / n for n in (height, width))
            x, y = torch.meshgrid(xs, ys, indexing="xy")
            levels.append(torch.stack([x, y, torch.full_like(x, 1 / width), torch.full_like(x, 1 / height)], -1))
        centres, extents = torch.cat([level.flatten(0, 1) for level in levels]).chunk(2, -1)
        return centres * self.size[:, None], extents * self.size[:, None]

    def normalised(self, xyxy: Tensor) -> Tensor:
        """Boxes (batch, n, 4) as shares of the picture."""
        return xyxy / self.size.repeat(1, 2)[:, None]
