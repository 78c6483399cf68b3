"""The model stage's calls on Ray. Only the worker that runs one imports PyTorch."""

from danlu.io.store import Store
from ray_train.data.shards import PackingIndex, Text, index_shard
from ray_train.launcher import Emit, Request, TrainRequest
from ray_train.pretrain.job import ExportReport, Notice, TrainingEvent, TrainingJob, TrainingResult


class IndexShards(Request[list[PackingIndex]]):
    """Finds where the sequences of each shard start."""

    text: Text
    index_url: str

    def run(self, emit: Emit[None]) -> list[PackingIndex]:
        return [index_shard(self.text, shard, Store(self.index_url)) for shard in self.text.shards]


class TrainModel(TrainRequest[TrainingResult | None, TrainingEvent]):
    """Trains a model and writes its files. Only the first worker has a result."""

    job: TrainingJob

    def run(self, emit: Emit[TrainingEvent]) -> TrainingResult | None:
        from ray_train.hardware import return_freed_memory
        from ray_train.pretrain.trainer import pretrain

        result = pretrain(self.job, emit)
        return_freed_memory()  # a lone worker's process goes on to other jobs
        return result

    def step_of(self, event: TrainingEvent) -> int:
        return 0 if isinstance(event, Notice) else event.step


class MeasureExport(Request[ExportReport]):
    """Reads a trained model's export back."""

    output_url: str
    work_url: str

    def run(self, emit: Emit[None]) -> ExportReport:
        from ray_train.pretrain.export import measure_export

        return measure_export(Store(self.output_url), Store(self.work_url))
