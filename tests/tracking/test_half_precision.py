"""The GPU's float16 path, run on a CPU."""

import numpy as np
import pytest

from fusiontrack_cli import Tracker
from fusiontrack_cli.model.presets import PRESETS
from fusiontrack_cli.runtime import device


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_tracks_in_half_precision(preset, build, monkeypatch):
    model, frame = build(preset), np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8)
    for name, parameter in model.named_parameters():
        if name.endswith("classify.bias"):
            parameter.fill_(2)
    monkeypatch.setattr(device, "HALF_PRECISION", ("cpu",))
    tracker = Tracker(model, "cpu", size=128)
    first, second = tracker.update(frame, 0), tracker.update(frame, 0.2)
    assert set(first.ids) & set(second.ids)
    assert np.isfinite(second.xyxy).all()
