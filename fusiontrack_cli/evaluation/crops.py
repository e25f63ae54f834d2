"""Pictures of an ID switch: the object shortly before it, on both sides of it, and shortly after."""

import io
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from PIL import Image

from fusiontrack_cli.data.sequences import LabelledSequence
from fusiontrack_cli.evaluation.identities import Spell, Switch
from fusiontrack_cli.media.source import open_source

SIZE = (240, 320)
CONTEXT = 1.35  # the crop over the box
LEAD_SECONDS = 0.7


@dataclass
class Crop:
    """true_xywh, given_xywh: the two boxes in the crop's pixels. jpeg: empty if the video has no such frame."""

    frame: int
    id: int
    window: tuple[int, int, int, int]
    true_xywh: list[float]
    given_xywh: list[float]
    jpeg: bytes = b""


def film_strips(sequence: LabelledSequence, switches: list[Switch]) -> dict[Switch, list[Crop]]:
    """Four crops for each switch, from one pass over the video."""
    if sequence.pixels is None or not switches:
        return {}
    source = open_source(sequence.pixels)
    lead = max(1, round(LEAD_SECONDS * (sequence.fps or source.fps)))
    strips, wanted = {}, defaultdict(list)
    for switch in switches:
        before, after = switch.before, switch.after
        last, first = int(before.truth.frames[-1]), switch.frame
        strips[switch] = [
            _crop(before, last - lead),
            _crop(before, last),
            _crop(after, first),
            _crop(after, first + lead),
        ]
        for crop in strips[switch]:
            wanted[crop.frame].append(crop)
    end = max(wanted)
    for frame in source.frames(min(wanted)):
        if frame.number in wanted:
            picture = Image.fromarray(frame.rgb())
            for crop in wanted[frame.number]:
                crop.jpeg = _cut(picture, crop.window)
        if frame.number >= end:
            break
    return strips


def _crop(spell: Spell, near: int) -> Crop:
    row = int(np.abs(spell.truth.frames - near).argmin())
    true, given = spell.truth.xyxy[row].reshape(2, 2), spell.given.xyxy[row].reshape(2, 2)
    half = np.array(SIZE) / 2 * max(CONTEXT * ((true[1] - true[0]) / SIZE).max(), 0.1)
    corner, far = (true.mean(axis=0) - half).round(), (true.mean(axis=0) + half).round()
    true_xywh, given_xywh = (
        (np.array([box[0] - corner, box[1] - box[0]]) * SIZE / (far - corner)).round(1).ravel().tolist()
        for box in (true, given)
    )
    window = (int(corner[0]), int(corner[1]), int(far[0]), int(far[1]))
    return Crop(int(spell.truth.frames[row]), spell.id, window, true_xywh, given_xywh)


def _cut(picture: Image.Image, window: tuple[int, int, int, int]) -> bytes:
    file = io.BytesIO()
    picture.crop(window).resize(SIZE, Image.Resampling.LANCZOS).save(file, "JPEG", quality=85)
    return file.getvalue()
