"""The runs that `benchmarks.trainer` times: ours, and the same with Transformers' `Trainer`."""

import gc
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import TokenArrays
from danlu.io.store import Store
from danlu.recipe.methods import AdamW, resolve_switches
from danlu.recipe.pretrain import Execution, Precision
from ray_train.architectures import architecture_of
from ray_train.architectures.layers import cpu_kernels
from ray_train.data.batch import IGNORED, Batch, Example
from ray_train.data.shards import Sample, Shard, Text, TrainingText, index_shard
from ray_train.data.stream import Stream
from ray_train.hardware import keep_freed_memory, select_hardware
from ray_train.launcher import Emit, Request, TrainRequest
from ray_train.methods import METHODS
from ray_train.pretrain.job import Folder, Optimisation, TrainingJob
from ray_train.pretrain.trainer import Trainer

VOCABULARY = Vocabulary(50_265, 0, 1, 2, 3, 50_264, [0, 1, 2, 3, 50_264])


def random_text(folder: Path, length: int, packing: str = "full-sentences") -> TrainingText:
    """Zipf-distributed ids in sentences of 8 to 45 tokens, 25 to a document on average.

    A word has 1.25 tokens on average, and an entity starts at every 20th token.
    """
    random, store, shards = np.random.default_rng(1), Store(str(folder)), []
    for number in range(4):
        sentences = np.append(0, random.integers(8, 46, 40_000).cumsum())
        ids = 4 + (random.zipf(1.1, sentences[-1]) % (VOCABULARY.size - 5)).astype(np.uint16)
        documents = np.union1d(random.choice(sentences, 1600), sentences[[0, -1]])
        words = random.random(len(ids)) < 0.8
        words[sentences[:-1]] = True
        entities = np.add.outer(np.arange(0, len(ids) - 2, 20), [0, 2]).ravel()
        arrays = TokenArrays(ids, documents, sentences, np.packbits(words), entities)
        checksum = store.write(path := f"{number}.safetensors", arrays.encode())
        shards.append(Shard(path=path, checksum=checksum, source="text", tokens=len(ids)))
    text = Text(
        url=store.url,
        shards=shards,
        vocabulary=VOCABULARY,
        packing=packing,
        sequence_length=length,
        seed=1,
    )
    indexes = [index_shard(text, shard, store) for shard in shards]
    return TrainingText(**dict(text), index_url=store.url, indexes=indexes, shares=None)


def make_job(
    text: TrainingText,
    size: str,
    batch: int,
    steps: int,
    method: str = "roberta",
    gpu: bool = False,
    precision: Precision = "fp32",
) -> TrainingJob:
    switches = resolve_switches(method, {})
    return TrainingJob(
        method=method,
        switches=switches,
        shape=METHODS[method].new_shape(switches, size, VOCABULARY.size, text.sequence_length),
        dropout=0.1,
        optimisation=Optimisation(
            steps=steps,
            warmup_steps=steps,
            batch_size=batch,
            learning_rate=1e-4,
            adamw=AdamW(),
        ),
        execution=Execution(precision=precision, checkpoint_every=steps),
        gpu=gpu,
        text=text,
        validation=Sample(**dict(text) | {"shards": text.shards[:1]}, max_tokens=1),
        tokenizer=Folder(url=text.url, files={}),
        work_url="",
        output_url="",
    )


class Timing(NamedTuple):
    tokens_per_second: float  # of text, after the warm-up steps, by the wall clock
    micro_batch: int
    compiled: bool


class TimeOurs(TrainRequest[Timing, None]):
    job: TrainingJob
    warm_up: int
    onednn: bool = True

    def run(self, emit: Emit[None]) -> Timing:
        keep_freed_memory()
        cpu_kernels.USE_ONEDNN &= self.onednn
        with tempfile.TemporaryDirectory() as work:
            trainer = Trainer(self.job.model_copy(update={"work_url": work}), lambda _: None)
            marks = []
            trainer.monitor.stepped = lambda state, _: marks.append(
                (state.tokens, time.monotonic())
            )
            trainer.run()
        tokens, seconds = np.subtract(marks[-1], marks[self.warm_up - 1])
        return Timing(
            float(tokens / seconds), trainer.state.micro_batch_size, trainer.learner.compiles
        )

    def step_of(self, event: None) -> int:
        return 0


class TimeTransformers(Request[Timing]):
    """The same examples in the same order and precision, with SDPA and fused AdamW.

    Their noise is made beforehand, and is not timed. It tries each of `micro_batches` until one
    does not fit, and gives the fastest.
    """

    job: TrainingJob
    warm_up: int
    micro_batches: list[int] = []
    compiled: bool = False

    def run(self, emit: Emit[None]) -> Timing:
        job, batch_size, timings = self.job, self.job.optimisation.batch_size, []
        stream, method = Stream(job.text), job.make_method()
        examples = [method.example(*stream[n]) for n in range(job.optimisation.steps * batch_size)]
        tokens = sum(example.tokens for example in examples[self.warm_up * batch_size :])
        with suppress(torch.OutOfMemoryError):
            for size in self.micro_batches or [batch_size]:
                seconds = _trainer_seconds(job, examples, size, self.compiled, self.warm_up)
                timings.append(Timing(tokens / seconds, size, self.compiled))
                gc.collect()
        return max(timings)


def _trainer_seconds(
    job: TrainingJob, examples: list[Example], micro_batch: int, compiled: bool, warm_up: int
) -> float:
    import transformers

    settings, gpu, times, vocabulary = job.optimisation, job.gpu, [], job.text.vocabulary
    precision = select_hardware(gpu, job.execution.precision).precision

    class Clock(transformers.TrainerCallback):
        def on_step_end(self, _: Any, state: Any, *__: Any, **___: Any) -> None:
            if state.global_step in (warm_up, settings.steps):
                if gpu:
                    torch.cuda.synchronize()
                times.append(time.monotonic())

    def collate(chosen: list[Example]) -> dict[str, torch.Tensor]:
        """On a GPU to the full length, which suits its tensor cores and its compiler."""
        fillers = {"attention_mask": 0, "labels": IGNORED}
        return {
            name: F.pad(
                torch.from_numpy(grid),
                (0, gpu * (job.text.sequence_length - grid.shape[1])),
                value=fillers.get(name, vocabulary.pad_id),
            )
            for name, grid in Batch.of(chosen).padded(vocabulary.pad_id).items()
        }

    config = architecture_of(job.shape).config(vocabulary, job.dropout) | {
        "attn_implementation": "sdpa"
    }
    model = transformers.AutoModelForMaskedLM.from_config(
        transformers.AutoConfig.for_model(**config)
    )
    with tempfile.TemporaryDirectory() as output:
        arguments = transformers.TrainingArguments(
            output,
            max_steps=settings.steps,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=settings.batch_size // micro_batch,
            train_sampling_strategy="sequential",
            remove_unused_columns=False,
            optim="adamw_torch_fused",
            learning_rate=settings.learning_rate,
            warmup_steps=settings.warmup_steps,
            weight_decay=settings.adamw.weight_decay,
            adam_beta2=settings.adamw.adam_beta2,
            adam_epsilon=settings.adamw.adam_epsilon,
            use_cpu=not gpu,
            fp16=precision == "fp16",
            bf16=precision == "bf16",
            torch_compile=compiled,
            logging_nan_inf_filter=False,  # it waits for the device at every step
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(model, arguments, collate, examples, callbacks=[Clock()])
        trainer.remove_callback(transformers.PrinterCallback)
        trainer.train()
    return times[1] - times[0]
