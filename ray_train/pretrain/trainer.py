"""The training loop. Every worker runs it; the main one alone reads, writes and reports."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import chain, pairwise
from pathlib import Path
from socket import gethostname

from torch import Tensor

from danlu.errors import DivergedError
from danlu.formats import model as model_format
from danlu.io.store import Store
from danlu.storage.node_cache import local_file
from ray_train.architectures.weights import load_weights
from ray_train.data.batch import Batch, Example, in_batches
from ray_train.data.shards import TrainingText
from ray_train.data.stream import Stream, unigram_loss, validation_examples
from ray_train.hardware import keep_freed_memory, select_hardware
from ray_train.methods import AnyMethod
from ray_train.pretrain.checkpoints import Checkpoints, State
from ray_train.pretrain.distributed import ProcessGroup
from ray_train.pretrain.export import export_model, write_reference
from ray_train.pretrain.job import Folder, Notice, TrainingEvent, TrainingJob, TrainingResult
from ray_train.pretrain.learner import Learner, dry_run, find_micro_batch_size, use_bf16_if_faster
from ray_train.pretrain.monitor import LiveTensorBoard, Monitor, write_history
from ray_train.pretrain.optimizer import LossScale

_VALIDATIONS = 5  # at least, in a run that is long enough
_MIN_VALIDATION_GAP, _MAX_VALIDATION_GAP = 20, 1000  # steps
_MIN_CHECKPOINT_SECONDS = 30
_WORK_PER_CHECKPOINT = 30  # by default, checkpoints take about a thirtieth of the time
_STEPS_AHEAD = 3  # enough to hide the download of the next shards


def pretrain(job: TrainingJob, emit: Callable[[TrainingEvent], None]) -> TrainingResult | None:
    """Trains the model. The main worker then writes its files, and says how it went."""
    keep_freed_memory()
    trainer = Trainer(job, emit)
    state = trainer.state
    if trainer.group.is_main:
        tensorboard = LiveTensorBoard(job.live_tensorboard, state.history)
        tensorboard.write()
        try:
            trainer.run(after_step=tensorboard.write_if_due)
        finally:
            tensorboard.write()
    else:
        trainer.run()
    losses = state.latest_losses | (trainer.score("training") if job.training_sample else {})
    if not trainer.group.is_main:
        return None
    model, output, validation = (
        trainer.learner.model,
        Store(job.output_url),
        trainer.samples["validation"],
    )
    output.remove()  # what a lost worker had begun to write
    export_model(model, trainer.learner.method, job, output / model_format.FOLDER)
    write_history(state.history, output)
    write_reference(model, validation, job)
    return TrainingResult(
        initial_losses=state.initial_losses,
        losses=losses,
        unigram_loss=None
        if trainer.learner.method.makes_embedder
        else unigram_loss(job.text, validation),
        steps=state.step,
        skipped_steps=state.skipped_steps,
        tokens=state.tokens,
        sequences=state.step * job.optimisation.batch_size,
        parameters=sum(each.numel() for each in model.parameters()),
        tokens_per_second=round(state.tokens / state.seconds, 1),
        hardware=state.layout,
        micro_batch_size=state.micro_batch_size,
        resumed_from_step=trainer.resumed_from_step or None,
        initialised_tensors=state.initialised_tensors if job.pretrained else None,
    )


class Trainer:
    """One worker's part in a run. Making one starts it, or resumes from its last checkpoint."""

    def __init__(self, job: TrainingJob, emit: Callable[[TrainingEvent], None]) -> None:
        self.job, self._emit = job, emit
        self.learner = _make_learner(job)
        self.group = self.learner.group
        self.monitor = Monitor(
            emit if self.group.is_main else lambda _: None, job.optimisation.steps
        )
        self.checkpoints = Checkpoints(
            Store(job.work_url) / "checkpoints", job.execution.keep_checkpoints
        )
        noise = self.learner.method.validation_example
        self.samples = {"validation": validation_examples(job.validation, noise)}
        if job.training_sample:
            self.samples["training"] = validation_examples(job.training_sample, noise)
        self.state = self._broadcast(self._first_state() if self.group.is_main else State())
        self.resumed_from_step = self.state.step
        self._suit_the_hardware()
        if not self.resumed_from_step:
            self.state.initial_losses = self.score_all()
            self.monitor.validated(self.state, self.state.initial_losses["validation"])
        self._schedule_checkpoint(0)

    def run(self, after_step: Callable[[], None] = lambda: None) -> None:
        job, state = self.job, self.state
        steps = range(state.step, job.optimisation.steps)
        loader = BatchLoader(job.text, self.learner.method, job.optimisation.batch_size, self.group)
        with closing(loader.batches(steps, state.micro_batch_size)) as batches:
            pairs = pairwise(chain(batches, [[]]))
            for step in steps:
                started, (own, following) = time.monotonic(), next(pairs)
                due = self.group.is_main and started >= self._next_checkpoint
                update = self.learner.update(step, own, state.scale, following, due)
                state.advance(update, time.monotonic() - started)
                self.monitor.stepped(state, update)
                if state.health.bad_steps >= job.execution.max_bad_steps:
                    self._give_up(update.loss)
                self._validate_and_save(update.checkpoint_due)
                after_step()

    def score(self, sample: str) -> dict[str, float]:
        """The loss on the tokens under the sample's name, and any other term as `sample_term`."""
        examples: list[Example] = self.samples[sample]
        own = [examples[n] for n in self.group.split(len(examples))]
        batches = in_batches(own, self.state.micro_batch_size, self.job.text.sequence_length)
        terms = self.learner.score(list(batches))
        return {f"{sample}_{term}".removesuffix("_tokens"): loss for term, loss in terms.items()}

    def score_all(self) -> dict[str, float]:
        return {name: loss for each in self.samples for name, loss in self.score(each).items()}

    @property
    def _tensors(self) -> dict[str, Tensor]:
        adam = {f"adam.{name}": each for name, each in self.learner.optimizer.state.items()}
        return self._weights | adam

    @property
    def _weights(self) -> dict[str, Tensor]:
        """Each once, though it be tied to another."""
        named = self.learner.model.state_dict(keep_vars=True)
        return {name: each.data for each, name in {v: k for k, v in named.items()}.items()}

    def _first_state(self) -> State:
        if state := self.checkpoints.restore_latest(self._tensors, self.monitor.say):
            self.monitor.say(f"Resuming from the checkpoint of step {state.step:,}")
            return state
        model, job = self.learner.model, self.job
        model.init_weights(job.text.seed)
        if job.pretrained is None:
            return State()
        files = _local_weights(job.pretrained)
        if missing := load_weights(model, files, job.text.vocabulary.added):
            self.monitor.say(f"Not in the pretrained model, so initialised: {', '.join(missing)}")
        return State(initialised_tensors=missing)

    def _broadcast(self, state: State) -> State:
        optimizer = self.learner.optimizer
        named = self.learner.model.state_dict(keep_vars=True)
        frozen = (each for each in named.values() if not each.requires_grad)
        for buffer in [optimizer.weights, *optimizer.state.values(), *frozen]:
            self.group.broadcast_tensor(buffer)
        return State.model_validate_json(self.group.broadcast(state.model_dump_json()))

    def _suit_the_hardware(self) -> None:
        state, execution = self.state, self.job.execution
        if execution.precision == "auto" and not self.job.gpu:
            use_bf16_if_faster(self.learner, self.job.text, state.layout)
        hardware = self.learner.hardware
        if hardware.precision != "fp16":
            state.loss_scale = None
        elif state.loss_scale is None:
            tokens = self.job.optimisation.batch_size * self.job.text.sequence_length
            state.loss_scale = LossScale.for_update(tokens)
        layout = self.group.broadcast(
            f"{self.group.size} × {hardware.name}, {hardware.precision}"
            + (", activation checkpointing" if execution.activation_checkpointing else "")
        )
        if execution.micro_batch_size:
            state.micro_batch_size = execution.micro_batch_size
        elif state.layout != layout:
            state.micro_batch_size = find_micro_batch_size(self.learner, self.job.text)
        state.layout = layout
        if (
            execution.compile
            and hardware.can_compile
            and self.state.step < self.job.optimisation.steps
        ):
            self._compile()

    def _compile(self) -> None:
        """Tried once before training, since it needs Triton, a C compiler and Python's headers."""
        learner = self.learner
        learner.compiles = True
        try:
            dry_run(learner, self.job.text, self.state.micro_batch_size)
        except Exception as error:
            learner.compiles = False
            cause = str(error).strip().partition("\n")[0][:300]
            told = f"torch.compile failed on {gethostname()}, which trains without it: {cause}"
            self._emit(Notice(message=told))

    def _validate_and_save(self, due: bool) -> None:
        state, steps = self.state, self.job.optimisation.steps
        if every := self.job.execution.checkpoint_steps:
            due = state.step % every == 0
        saving = (due or state.step == steps) and not state.health.bad_steps
        gap = min(max(math.ceil(steps / _VALIDATIONS), _MIN_VALIDATION_GAP), _MAX_VALIDATION_GAP)
        if not (saving or state.step % gap == 0 or state.step == steps):
            return
        started = time.monotonic()
        state.latest_losses = self.score("validation")
        loss = state.latest_losses["validation"]
        self.monitor.validated(state, loss)
        if saving and math.isfinite(loss):
            if self.group.is_main:
                self.checkpoints.save(self._tensors, state)
            self._schedule_checkpoint(time.monotonic() - started)

    def _schedule_checkpoint(self, last_took: float) -> None:
        automatic = max(_MIN_CHECKPOINT_SECONDS, _WORK_PER_CHECKPOINT * last_took)
        self._next_checkpoint = time.monotonic() + (
            self.job.execution.checkpoint_seconds or automatic
        )

    def _give_up(self, loss: float) -> None:
        state, rate = self.state, self.job.optimisation.learning_rate
        fix = f"lower pretrain.learning_rate from {rate:g}, or raise warmup_steps or batch_size"
        if state.loss_scale:
            fix += ", or set pretrain.precision to fp32"
        if self.group.is_main:
            fix += self._rescue_best()
        raise DivergedError(
            f"training has diverged: the loss is {loss:.4g} at step {state.step:,}, "
            f"after {state.health.bad_steps} bad steps in a row",
            self.checkpoints.store.url,
            self.group.broadcast(fix),
        )

    def _rescue_best(self) -> str:
        """New settings are a new run, which can build on this one only through an export."""
        step = self.checkpoints.best()
        best = self.checkpoints.restore(step, self._tensors) if step else None
        if best is None or best.validation_loss >= best.initial_losses["validation"]:
            return ""
        folder = Store(self.job.work_url) / "best"
        export_model(self.learner.model, self.learner.method, self.job, folder)
        return f"; to go on from step {step:,}, also set pretrain.init_from to {folder.url}"


class BatchLoader:
    """Makes a worker's part of each step's batch, while the step before is computed."""

    def __init__(
        self, text: TrainingText, method: AnyMethod, batch_size: int, group: ProcessGroup
    ) -> None:
        self._stream, self._method = Stream(text, method.switches.static_masks), method
        self._batch_size, self._group = batch_size, group

    def examples(self, step: int) -> list[Example]:
        """An example and its noise follow from its position alone, whichever worker makes it."""
        positions = (step * self._batch_size + n for n in self._group.split(self._batch_size))
        return [self._method.example(*self._stream[at]) for at in positions]

    def batches(self, steps: range, micro_batch_size: int) -> Generator[list[Batch], None, None]:
        def prepare(step: int) -> list[Batch]:
            full_length = self._method.packer.sequence_length
            return list(in_batches(self.examples(step), micro_batch_size, full_length))

        with ThreadPoolExecutor(1, "loader") as background:
            ahead: deque[Future[list[Batch]]] = deque()
            for step in steps:
                ahead.append(background.submit(prepare, step))
                if len(ahead) > _STEPS_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()


def _make_learner(job: TrainingJob) -> Learner:
    hardware, method = select_hardware(job.gpu, job.execution.precision), job.make_method()
    model = method.model(job.shape, job.dropout)
    if job.execution.activation_checkpointing:
        model.recompute()
    if method.makes_embedder:
        from ray_train.pretrain.contrastive import ContrastiveLearner  # which loads Transformers

        return ContrastiveLearner(model, job, hardware)
    return Learner(model, method, job.optimisation, hardware, job.text.seed)


def _local_weights(folder: Folder) -> list[Path]:
    paths = [path for path in (model_format.WEIGHTS, model_format.HEADS) if path in folder.files]
    return [local_file(folder.store, path, folder.files[path]) for path in paths]
