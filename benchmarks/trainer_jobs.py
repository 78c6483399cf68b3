"""The runs that `benchmarks.trainer` times: ours, and the same with Transformers' `Trainer`."""

import gc
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import TokenArrays
from danlu.io.store import Store
from danlu.recipe.methods import resolve_switches
from ray_train.architectures.base import write_config
from ray_train.architectures.layers import cpu_kernels
from ray_train.architectures.shape import Shape
from ray_train.data import IGNORED, Batch, Example
from ray_train.data.shards import index_shard, packer_of
from ray_train.data.stream import Stream
from ray_train.hardware import keep_freed_memory, select_hardware
from ray_train.launcher import Emit, Json
from ray_train.methods import OBJECTIVES
from ray_train.pretrain.job import (
    Execution,
    Folder,
    Optimisation,
    Sample,
    Shard,
    Switches,
    Text,
    TrainingJob,
    TrainingText,
)
from ray_train.pretrain.loop import Training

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
    text: TrainingText, size: str, batch: int, steps: int, method: str = "roberta", **execution: Any
) -> TrainingJob:
    return TrainingJob(
        method=method,
        switches=Switches(**resolve_switches(method, {})),
        shape=Shape.of_size(size, VOCABULARY.size, text.sequence_length, method),
        dropout=0.1,
        optimisation=Optimisation(
            steps=steps,
            warmup_steps=steps,
            batch_size=batch,
            learning_rate=1e-4,
            weight_decay=0.01,
            adam_beta2=0.98,
            adam_epsilon=1e-6,
            max_gradient_norm=1,
        ),
        execution=Execution(compile=True, checkpoint_steps=steps, **execution),
        text=text,
        validation=Sample(**dict(text) | {"shards": text.shards[:1]}, max_tokens=1),
        tokenizer=Folder(url=text.url, files={}),
        work_url="",
        output_url="",
    )


def time_ours(payload: Json, emit: Emit = lambda _: None) -> Json:
    """Tokens of text a second after the warm-up steps, by the wall clock."""
    keep_freed_memory()
    cpu_kernels.USE_ONEDNN &= payload.get("onednn", True)
    with tempfile.TemporaryDirectory() as work:
        training, marks = Training(TrainingJob(**payload["job"] | {"work_url": work}), emit), []
        training.monitor.stepped = lambda state, _: marks.append((state.tokens, time.monotonic()))
        training.run()
    tokens, seconds = np.subtract(marks[-1], marks[payload["warm_up"] - 1])
    return {
        "tokens_per_second": tokens / seconds,
        "micro_batch": training.state.micro_batch_size,
        "compiled": training.learner.compiles,
    }


def time_transformers(payload: Json) -> Json:
    """The same examples in the same order and precision, with SDPA and fused AdamW.

    Their noise is made beforehand, and is not timed. It tries each of `micro_batches` until one
    does not fit, and gives the fastest.
    """
    job, results = TrainingJob(**payload["job"]), []
    stream, objective = Stream(job.text), OBJECTIVES[job.method](packer_of(job.text), job.switches)
    positions = range(job.optimisation.steps * job.optimisation.batch_size)
    examples = [objective.example(*stream[n]) for n in positions]
    warm_up, compiled = payload["warm_up"], payload.get("compiled", False)
    tokens = sum(example.tokens for example in examples[warm_up * job.optimisation.batch_size :])
    with suppress(torch.OutOfMemoryError):
        for size in payload.get("micro_batches", [job.optimisation.batch_size]):
            speed = tokens / _trainer_seconds(job, examples, size, compiled, warm_up)
            results.append({"tokens_per_second": speed, "micro_batch": size, "compiled": compiled})
            gc.collect()
    return max(results, key=lambda result: result["tokens_per_second"])


def _trainer_seconds(
    job: TrainingJob, examples: list[Example], micro_batch: int, compiled: bool, warm_up: int
) -> float:
    import transformers

    settings, gpu, times = job.optimisation, job.execution.gpu, []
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
                value=fillers.get(name, VOCABULARY.pad_id),
            )
            for name, grid in Batch.of(chosen).padded(VOCABULARY.pad_id).items()
        }

    config = write_config(job.shape, VOCABULARY, job.dropout) | {"attn_implementation": "sdpa"}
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
            weight_decay=settings.weight_decay,
            adam_beta2=settings.adam_beta2,
            adam_epsilon=settings.adam_epsilon,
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
