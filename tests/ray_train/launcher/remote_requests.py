"""What the launcher's tests run on Ray."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from danlu.errors import InputError
from ray_train.launcher import Request, TrainRequest


@dataclass(frozen=True)
class Doubled:
    number: float


class Double(Request[Doubled, tuple[str, float]]):
    number: float

    def run(self, emit):
        emit(("got", self.number))
        return Doubled(2 * self.number)


class Surroundings(Request[dict]):
    def run(self, emit):
        return {
            "pid": os.getpid(),
            "threads": os.environ["OMP_NUM_THREADS"],
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES"),
            "home": str(Path.home()),
            "credentials": Path.home().joinpath(".aws/credentials").exists(),
        }


class Refuse(Request[None]):
    def run(self, emit):
        raise InputError("no good", "here", "mend it")


class Crash(Request[float]):
    def run(self, emit):
        return 1 / 0


class Wait(Request[None, int]):
    def run(self, emit):
        emit(os.getpid())
        time.sleep(600)


class OnWorkers(TrainRequest[dict, dict]):
    def step_of(self, event):
        return event.get("step", 0)


class CountWorkers(OnWorkers):
    def run(self, emit):
        import torch.distributed as dist

        return {"workers": dist.get_world_size()}


class ReportSteps(OnWorkers):
    steps: list[int]

    def run(self, emit):
        for step in self.steps:
            emit({"step": step})
        return {}


class DieAtFirst(TrainRequest[int]):
    attempts: Path
    deaths: int
    refuses: bool = False

    def run(self, emit):
        with self.attempts.open("a") as tally:
            tally.write("|")
        if (attempt := len(self.attempts.read_text())) <= self.deaths:
            os._exit(1)
        if self.refuses:
            raise InputError(f"attempt {attempt}")
        return attempt

    def step_of(self, event):
        return 0


class RefuseOnOneRank(OnWorkers):
    def run(self, emit):
        import torch.distributed as dist

        if dist.get_rank() == 1:
            Refuse().run(emit)
        dist.barrier()
        return {}


class TrainAndPoison(OnWorkers):
    job: dict

    def run(self, emit):
        """Trains, then makes an update in which one worker has gradients that are not finite."""
        import torch
        import torch.distributed as dist

        from ray_train.data.batch import in_batches
        from ray_train.pretrain.job import TrainingJob
        from ray_train.pretrain.trainer import Trainer

        training, sizes, all_reduce = (
            Trainer(TrainingJob(**self.job), lambda _: None),
            [],
            dist.all_reduce,
        )
        dist.all_reduce = lambda sent, **how: sizes.append(sent.numel()) or all_reduce(sent, **how)
        training.run()
        learner, weights = training.learner, training.learner.optimizer.weights.clone()
        gradients_sent = sum(sizes) / len(weights)
        if dist.get_rank() == 1:
            learner.model.head.norm.bias.register_hook(lambda gradient: gradient * torch.nan)
        own = [] if dist.get_rank() == 2 else training.samples["validation"]  # and one has no batch
        update = learner.update(0, list(in_batches(own, 8)))
        unchanged = torch.equal(weights, learner.optimizer.weights)
        emit(
            {
                "skipped": update.skipped,
                "unchanged": unchanged,
                "sum": float(weights.double().sum()),
            }
        )
        return {
            "losses": [row["loss"] for row in training.state.history if "loss" in row],
            "validation_loss": training.state.validation_loss,
            "gradients_sent": gradients_sent,
            "threads": torch.get_num_threads(),
        }
