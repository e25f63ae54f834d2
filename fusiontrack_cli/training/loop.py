"""The training loop: a recipe's stages, one after another, resumable between any two batches."""

import json
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from fusiontrack_cli.model.checkpoint import save_model
from fusiontrack_cli.model.network import FusionTrack
from fusiontrack_cli.training.batches import Batch, Batches
from fusiontrack_cli.training.criterion import Carried, Criterion
from fusiontrack_cli.training.recipe import Recipe, Stage
from fusiontrack_cli.training.sources import Sources
from fusiontrack_cli.training.stages import begin_stage, criterion_for, learning_rate, trainable
from fusiontrack_cli.training.state import Position, State, load_state, save_state

STATE, LOG, WEIGHTS = "state.safetensors", "log.jsonl", "model.safetensors"
SAVE_SECONDS, LOG_SECONDS = 60, 10

Record = dict[str, Any]


@dataclass
class Trainer:
    """Trains `model` in `folder`, and goes on from the state that it finds there.

    validate: gives the model's HOTA, after each stage
    """

    recipe: Recipe
    model: FusionTrack
    sources: Sources
    folder: Path
    device: torch.device
    validate: Callable[[FusionTrack], float] | None = None
    workers: int | None = None

    def run(self) -> Iterator[Record]:
        """Train to the end, and yield what is logged."""
        self.folder.mkdir(parents=True, exist_ok=True)
        state = State(Position(), self.model.state_dict(), {})
        if (self.folder / STATE).exists():
            state = load_state(self.folder / STATE, self.recipe)
            self.model.load_state_dict(state.model)
        self.model.to(self.device)
        for index in range(state.position.stage, len(self.recipe.stages)):
            start = state if index == state.position.stage else State(Position(index), {}, {})
            for record in self._stage(start):
                with (self.folder / LOG).open("a") as log:
                    print(json.dumps(record), file=log)
                yield record
        save_model(self.model, self.folder / WEIGHTS)

    def _stage(self, start: State) -> Iterator[Record]:
        index, stage = start.position.stage, self.recipe.stages[start.position.stage]
        if start.position.batch == 0:
            begin_stage(self.model, stage)
        optimizer = self._optimizer(stage, start)
        criterion = criterion_for(self.model.train(), stage)

        saved = logged = time.monotonic()
        begun, budget = saved - start.position.seconds, 60 * (stage.minutes or math.inf)
        terms: dict[str, list[Tensor]] = defaultdict(list)
        for number, batch in enumerate(self._loader(stage, start.position.batch), start.position.batch):
            spent = (time.monotonic() - begun) / budget
            for name, loss in self._train_on(batch, number, spent, criterion, optimizer):
                terms[name].append(loss)
            now = time.monotonic()
            last = number + 1 == stage.batches or now - begun >= budget
            if now - logged > LOG_SECONDS or last:
                means = {name: round(float(torch.stack(values).mean()), 5) for name, values in terms.items()}
                yield {"stage": stage.name, "batch": number + 1, "seconds": round(now - begun, 1), "losses": means}
                terms.clear()
                logged = now
            if last:
                break
            if now - saved > SAVE_SECONDS:
                self._save(Position(index, number + 1, now - begun), optimizer.state_dict()["state"])
                saved = now

        save_model(self.model.eval(), self.folder / f"after-{stage.name}.safetensors")
        self._save(Position(index + 1), {})
        if self.validate is not None and any(done.trains != "detection" for done in self.recipe.stages[: index + 1]):
            yield {"stage": stage.name, "val_HOTA": round(self.validate(self.model), 3)}

    def _train_on(
        self, batch: Batch, number: int, spent: float, criterion: Criterion, optimizer: torch.optim.Optimizer
    ) -> Iterator[tuple[str, Tensor]]:
        stage, carried = criterion.stage, Carried()
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        for first in range(0, len(batch), stage.window):
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(stage, min(1, max(spent, (number + first / len(batch)) / stage.batches)))
            with torch.autocast(
                self.device.type, torch.bfloat16, enabled=self.device.type == "cuda" and stage.trains != "tracking"
            ):
                terms, carried = criterion(batch.window(slice(first, first + stage.window), self.device), carried)
            optimizer.zero_grad()
            torch.stack(list(terms.values())).sum().backward()
            if nn.utils.clip_grad_norm_(parameters, stage.max_gradient).isfinite():
                optimizer.step()
            yield from ((name, loss.detach()) for name, loss in terms.items())

    def _optimizer(self, stage: Stage, start: State) -> torch.optim.Optimizer:
        parameters = trainable(self.model, stage)
        groups = [
            {"params": [p for p in parameters if p.ndim > 1], "weight_decay": stage.weight_decay},
            {"params": [p for p in parameters if p.ndim <= 1], "weight_decay": 0.0},
        ]
        optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": start.optimizer})
        return optimizer

    def _loader(self, stage: Stage, first: int) -> DataLoader[Batch]:
        """On a CPU the model needs every core, so only a GPU gets worker processes."""
        workers = (
            self.workers
            if self.workers is not None
            else 0
            if self.device.type == "cpu"
            else min(14, (os.cpu_count() or 2) - 1)
        )
        batches = Batches(stage, self.sources, self.recipe.seed, self.model.config.signature_dim)
        return DataLoader(
            batches,
            None,
            sampler=range(first, stage.batches),
            num_workers=workers,
            prefetch_factor=1 if workers else None,
        )

    def _save(self, position: Position, optimizer: dict[int, dict[str, Tensor]]) -> None:
        save_state(self.folder / STATE, self.recipe, State(position, self.model.state_dict(), optimizer))
