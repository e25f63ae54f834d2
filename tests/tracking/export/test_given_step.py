"""The exported step against PyTorch's, with random weights."""

import copy
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from fusiontrack_cli import Tracker
from fusiontrack_cli.data.scenes import Scene
from fusiontrack_cli.model.checkpoint import save_model
from fusiontrack_cli.model.config import GroupConfig, ModelConfig, PredictorConfig, TrackingConfig
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.tracking.export import runtime, tracing

EASY = TrackingConfig(claim=0.01, max_lost=0.35)
VARIANTS = {
    "default": {},
    "tgformer": {"group": GroupConfig(), "predictor": PredictorConfig(first_frame=3), "fuser": False},
    "no additions": {"pair_bias": False, "assignment": False, "signature_dim": 0},
    "ablated": {"propagation": False, "detection_to_track": False, "signature_dim": 0, "classes": ("a", "b")},
    "few tracks": {"tracking": TrackingConfig(claim=0.01, patience=None, max_tracks=25)},
}


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.getbasetemp() / "steps"
    monkeypatch.setenv("FUSIONTRACK_CACHE", str(folder))
    return folder


def random_model(seed=0, **changes):
    torch.manual_seed(seed)
    model = FusionTrack(ModelConfig(**{"dim": 32, "ffn_dim": 48, "tracking": EASY} | changes))
    for parameter in model.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    return model.eval()


def crowd(classes=1):
    """Frames of fewer and of more boxes than a track has neighbours, of one, and of none."""
    random = np.random.default_rng(0)
    corners, kinds = random.uniform(0, 300, (30, 2)), random.integers(classes, size=30)
    for count in (0, 1, 5, 5, 12, 13, 30, 30, 30, 7, 0, 7, 7, 1, 0, 0, 0, 0, 3):
        corners = corners + random.normal(0, 2, corners.shape)
        yield np.column_stack([corners, corners + np.array([30, 80]), random.uniform(0.1, 1, 30), kinds])[:count]


def run(tracker, first=0, last=None):
    return [tracker.update(None, n / 10, boxes) for n, boxes in list(enumerate(crowd()))[first:last]]


def rows(results):
    return np.concatenate([np.column_stack([each.ids, each.xyxy, each.scores]) for each in results])


def assert_steps_agree(model, pictures=lambda n: None, **settings):
    exported, eager = (Tracker(each, "cpu", **settings) for each in (model, copy.deepcopy(model).train()))
    sightings = 0
    for n, boxes in enumerate(crowd(len(model.config.classes))):
        exported.load_state_dict(eager.state_dict())
        found, wanted = (tracker.update(pictures(n), n / 10, boxes) for tracker in (exported, eager))
        assert found.ids.tolist() == wanted.ids.tolist()
        found, wanted = exported.state_dict(), eager.state_dict()
        assert found.keys() == wanted.keys()
        alive = wanted["tracklets.alive"]
        for name in sorted(wanted.keys() - {"clock"}):
            kept = alive if name.startswith("tracklets.") and name != "tracklets.alive" else ...
            np.testing.assert_allclose(found[name][kept], wanted[name][kept], 1e-4, 2e-3, err_msg=name, strict=True)
        sightings = max(sightings, wanted["tracklets.history.count"].max())
    assert sightings > 2


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_step_is_pytorchs(variant, caplog):
    caplog.set_level("DEBUG", runtime.__name__)
    assert_steps_agree(random_model(**VARIANTS[variant]))
    left_in_pytorch = [message.split("-")[0] for message in caplog.messages]
    assert left_in_pytorch in ([[], ["born"]] if variant == "tgformer" else [[]])


def test_so_it_is_with_pixels():
    pixels = Scene(1).draw(0)
    assert_steps_agree(random_model(), lambda n: None if n == 8 else pixels[:, 3 * n : 400 + 3 * n], size=256)


@pytest.mark.parametrize("settings", [{"conf": 0.55, "nms_iou": 0.1}, {"conf": 0.1, "max_lost": 0.15}])
def test_one_cached_graph_serves_all_settings(settings, monkeypatch):
    run(Tracker(random_model(), "cpu"), last=1)
    monkeypatch.delattr(tracing, "export")
    assert_steps_agree(random_model(), **settings)


@pytest.mark.parametrize("stop", [1, 7, 11])
def test_it_resumes_exactly_beside_another_tracker(stop):
    model = random_model()
    whole, first, second = (Tracker(model, "cpu") for _ in range(3))
    start = run(first, last=stop)
    second.load_state_dict(first.state_dict())
    run(first, stop)
    np.testing.assert_array_equal(rows(start + run(second, stop)), rows(run(whole)))


def test_replacing_the_session_changes_nothing(monkeypatch):
    wanted = rows(run(Tracker(random_model(), "cpu")))
    monkeypatch.setattr(runtime, "KEPT_PLANS", 4)
    np.testing.assert_array_equal(rows(run(Tracker(random_model(), "cpu"))), wanted)


def test_the_next_video_has_the_new_weights():
    tracker, other = Tracker(random_model(), "cpu"), random_model(seed=1)
    before = rows(run(tracker))
    tracker.model.load_state_dict(other.state_dict())
    tracker.reset()
    after = rows(run(tracker))
    assert not np.array_equal(before, after)
    np.testing.assert_array_equal(after, rows(run(Tracker(other, "cpu"))))


def test_changed_code_gets_a_new_graph(cache, monkeypatch):
    run(Tracker(random_model(), "cpu"), last=1)
    before = set(cache.iterdir())
    monkeypatch.setattr(runtime, "SOURCE", "edited")
    run(Tracker(random_model(), "cpu"), last=1)
    assert len(set(cache.iterdir()) - before) == 2


def test_a_model_in_training_is_not_exported(tmp_path, monkeypatch):
    monkeypatch.setenv("FUSIONTRACK_CACHE", str(tmp_path))
    assert len(rows(run(Tracker(random_model().train(), "cpu"), last=4)))
    assert not list(tmp_path.iterdir())


def test_a_damaged_or_unwritable_cache_changes_nothing(cache, tmp_path, monkeypatch, caplog):
    wanted = rows(run(Tracker(random_model(seed=2), "cpu")))
    newest = max(cache.glob("born-*"), key=os.path.getmtime)
    for path in cache.glob(newest.name.replace("born", "*")):
        path.write_bytes(b"" if path == newest else path.read_bytes()[:5000])
    np.testing.assert_array_equal(rows(run(Tracker(random_model(seed=2), "cpu"))), wanted)
    assert caplog.text.count("damaged") == 2

    (tmp_path / "file").touch()
    monkeypatch.setenv("FUSIONTRACK_CACHE", str(tmp_path / "file" / "cache"))
    np.testing.assert_array_equal(rows(run(Tracker(random_model(seed=2), "cpu"))), wanted)
    assert "cannot cache" in caplog.text


def test_it_writes_its_graphs_and_no_device_id(tmp_path):
    save_model(random_model(), tmp_path / "model.safetensors")
    (home := tmp_path / "home").mkdir()
    code = "from fusiontrack_cli import Tracker; Tracker('model.safetensors', 'cpu').update(None, 0, [[0, 0, 9, 9]])"
    environment = {"HOME": str(home), "FUSIONTRACK_CACHE": str(home), "PYTHONPATH": os.environ.get("PYTHONPATH", "")}
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path, env=environment)
    assert sorted(path.name.split("-")[0] for path in home.rglob("*")) == ["born", "follow"]
