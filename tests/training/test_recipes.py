import copy
import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from PIL import Image

from fusiontrack_cli.data.labels import Boxes
from fusiontrack_cli.data.synthetic.sample import write_scene
from fusiontrack_cli.data.synthetic.scenes import Scene
from fusiontrack_cli.errors import InputError
from fusiontrack_cli.model.loading.checkpoint import load_model
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.model.presets import PRESETS
from fusiontrack_cli.training.batches import Batches
from fusiontrack_cli.training.clips.clip import ClipShape
from fusiontrack_cli.training.clips.difficulty import difficulty
from fusiontrack_cli.training.clips.videos import Footage, VideoClips
from fusiontrack_cli.training.loop import WEIGHTS, Trainer, save_interval
from fusiontrack_cli.training.recipe import read_recipe, shipped_recipes
from fusiontrack_cli.training.scale import Scale
from fusiontrack_cli.training.sources import open_sources
from fusiontrack_cli.training.update import Updater

PATHS = {"scenes": (), "flights": (), "crops": ("crops",), "stills": ("stills/labels.odgt",)}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One generated video of 30 frames, one still, and two crops each of its people."""
    folder, scene = tmp_path_factory.mktemp("data"), Scene(3, walkers=3)
    write_scene(scene, folder / "videos/one", 30, 10)
    pixels, targets = scene.frame(0)
    (folder / "stills/Images").mkdir(parents=True)
    Image.fromarray(pixels).save(folder / "stills/Images/a.jpg")
    boxes = [{"tag": "person", "fbox": [*xyxy[:2].tolist(), *(xyxy[2:] - xyxy[:2]).tolist()]} for xyxy in targets.xyxy]
    (folder / "stills/labels.odgt").write_text(json.dumps({"ID": "a", "gtboxes": boxes}))
    (folder / "crops").mkdir()
    for (person, xyxy), camera in itertools.product(enumerate(targets.xyxy), (1, 2)):
        Image.fromarray(pixels).crop((xyxy + camera).tolist()).save(folder / f"crops/{person:04}_c{camera}.jpg")
    return folder


def shortened(name, tiny):
    recipe = read_recipe(name)
    datasets = {key: replace(d, paths=PATHS.get(d.kind, ("videos",)), only=()) for key, d in recipe.datasets.items()}
    stages = [
        replace(
            stage,
            batches=1,
            frames=min(stage.frames, 6),
            sizes=((128, 96),),
            queries=10,
            pixels=replace(stage.pixels, count=min(stage.pixels.count, 2)),
            boxes=replace(stage.boxes, count=min(stage.boxes.count, 2)),
        )
        for stage in recipe.stages
    ]
    return replace(recipe, model=tiny(recipe.model), datasets=datasets, stages=tuple(stages))


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shortened_recipe_runs_through_all_its_stages(name, tiny, data, tmp_path):
    recipe = shortened(name, tiny)
    torch.manual_seed(0)
    model, sources = FusionTrack(recipe.model), open_sources(recipe, data, data / "frames")
    if recipe.model.iou_aware:  # an untrained first stage proposes nothing
        model.proposals.classify.bias.data.zero_()
    records = list(Trainer(recipe, model, sources, tmp_path, torch.device("cpu")).run())
    assert list(dict.fromkeys(record["stage"] for record in records)) == [stage.name for stage in recipe.stages]
    assert all(0 < sum(record["losses"].values()) < math.inf and "skipped" not in record for record in records)
    weights = [load_model(tmp_path / f"after-{stage.name}.safetensors").state_dict() for stage in recipe.stages]
    for before, after in itertools.pairwise(weights):
        assert any(not torch.equal(before[key], after[key]) for key in before)
    assert load_model(tmp_path / WEIGHTS).config == recipe.model


@pytest.mark.parametrize("name", ["fusiontrack-paper", "tgformer-paper"])
def test_the_paper_presets_are_full_size_and_have_none_of_our_additions(name):
    config = PRESETS[name]
    assert (config.queries, config.layers, config.encoder_layers, config.dim) == (300, 6, 6, 256)
    assert not any([config.iou_aware, config.pair_bias, config.assignment, config.reid_dim, config.camera_motion])
    assert config.tracking.rate is config.tracking.tentative_age is None
    with torch.device("meta"):
        assert 45e6 < sum(parameter.numel() for parameter in FusionTrack(config).parameters()) < 65e6


@pytest.mark.parametrize("name", shipped_recipes())
def test_the_papers_train_with_adamws_own_betas(name, tiny):
    recipe = read_recipe(name)
    model = FusionTrack(tiny(recipe.model))
    betas = {Updater(model, s, Scale(), torch.device("cpu"), {}).optimizer.defaults["betas"] for s in recipe.stages}
    assert betas == {(0.9, 0.999 if "paper" in name else 0.98)}


@pytest.mark.parametrize("name", [name for name in shipped_recipes() if name.startswith("tgformer-paper")])
def test_tgformers_resnet_and_sampling_offsets_learn_at_memotrs_rates(name, tiny, data, monkeypatch):
    """AdamW's first update moves a bias by its learning rate."""
    recipe = shortened(name, tiny)
    torch.manual_seed(0)
    model, stage = FusionTrack(recipe.model), recipe.stages[1]
    monkeypatch.setattr("fusiontrack_cli.training.stages.NEVER_TRAINED", ())  # the ResNet's stand-in is all stem
    parts = Batches(stage, open_sources(recipe, data, data / "frames"), 0, recipe.model, [range(2)])[0]
    before, updater = copy.deepcopy(model.state_dict()), Updater(model, stage, Scale(), torch.device("cpu"), {})
    updater.learn(parts, 0, 0)
    names = "backbone.conv1.bias", "layers.0.attention.sampling_offsets.bias", "layers.0.ffn.0.bias"
    moved = [(model.encoder.get_parameter(name) - before[f"encoder.{name}"]).abs().max().item() for name in names]
    assert moved == pytest.approx([2e-5, 1e-5, 2e-4], rel=0.05) and updater.report()["learning_rate"] == 2e-4


@pytest.mark.parametrize(("name", "minutes"), [("default", 1), ("tgformer", 1), ("fusiontrack-paper", 10)])
def test_a_large_state_is_saved_less_often(name, minutes):
    with torch.device("meta"):
        assert save_interval(FusionTrack(PRESETS[name])) / 60 == pytest.approx(minutes, rel=0.05)


def test_tgformers_clips_grow_at_the_papers_epochs():
    def growth(name, epoch):
        stages = read_recipe(f"tgformer-paper-{name}").stages[1:]
        ends = np.cumsum([stage.batches * stage.pixels.count / epoch for stage in stages]).round()
        return {stage.frames: end for stage, end in zip(stages, ends, strict=True)}

    assert growth("dancetrack", 41796) == {2: 6, 3: 10, 4: 14, 5: 18}
    assert growth("mot17", 5316 + 4370) == {2: 50, 3: 70, 4: 90, 5: 120, 6: 130}
    last = read_recipe("tgformer-paper-mot20").stages[-1]
    assert (last.teaching.false_positives, last.teaching.drop, list(last.pixels.mix)) == (0.5, 0.2, ["mot20"])


def test_the_half_split_trains_on_nothing_of_the_second_half(tiny, data):
    sources = open_sources(shortened("tgformer-paper-mot17-half", tiny), data, data / "frames")
    assert [footage.span for footage in sources.pixels["mot"].footage] == [range(1, 16)]
    assert [video.boxes.last_frame for video in sources.boxes["tracks"].videos] == [15]


APART, CROSSING = np.array([[0, 0, 10, 20], [30, 0, 40, 20]]), np.array([[0, 0, 10, 20], [0, 0, 10, 20]])


def test_difficulty_grows_with_overlap_and_with_the_number_of_objects():
    assert 0 < difficulty(APART[:0]) <= difficulty(APART[:1]) < difficulty(APART) < difficulty(CROSSING)


@pytest.mark.parametrize(("sampling", "share"), [("uniform", 0.5), ("difficulty", 0.75)])
def test_difficult_frames_are_drawn_more_often_with_ten_frames_around_them(sampling, share):
    xyxy = np.concatenate([APART] * 100 + [CROSSING] * 100)
    footage = Footage(None, range(1, 201), 20, Boxes.of(np.arange(400) // 2 + 1, np.arange(400) % 2, xyxy), Boxes.of())
    clips, rng = VideoClips([footage], sampling), np.random.default_rng(0)
    spans = [clips.stretch(rng, ClipShape(4, (0.05, 0.15), (64, 64), True))[1] for _ in range(2000)]
    assert Counter(map(len, spans)) == {10: 2000}
    assert np.mean([span[5] > 100 for span in spans]) == pytest.approx(share, abs=0.03)


STAGE = '[[stages]]\nname = "a"\ntrains = "all"\nbatches = 1\nlearning_rate = 1\n'
PIXELS = "pixels = { count = 1, mix = { scenes = 1 } }\n"


@pytest.mark.parametrize(
    ("top", "stage", "cause"),
    [
        ('preset = "big"', STAGE + PIXELS, "`preset` must be one of: default"),
        ("model.dimm = 3", STAGE + PIXELS, "unknown field `dimm`"),
        ("every_stage.frame = 3", STAGE + PIXELS, "unknown field `frame`"),
        ('model.decoder = "shared"', STAGE + PIXELS, "shared decoder needs"),
        ('preset = "tgformer-paper"\nmodel.group.level_head = true', STAGE + PIXELS, "needs the joint decoder"),
        ("", STAGE, "no clips"),
        ("", STAGE.replace("all", "motion") + PIXELS, "needs `model.predictor`"),
        ('preset = "tgformer-paper"', STAGE + PIXELS + "given = 0.5", "pixel clips only"),
        ("", STAGE + PIXELS + "mix_by_difficulty = true", 'with `sampling = "difficulty"` only'),
        ("seed =", STAGE, "line 2"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_cause(tmp_path, top, stage, cause):
    (tmp_path / "my.toml").write_text(f'datasets_of = "default"\n{top}\n{stage}')
    with pytest.raises(InputError, match=f"my.toml: .*{cause}"):
        read_recipe(tmp_path / "my.toml")
