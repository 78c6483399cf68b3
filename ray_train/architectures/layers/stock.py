"""A class of Transformers behind the interface of our own models, so that one loop trains both."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from danlu.errors import InputError
from ray_train.architectures.layers.attention import Grid, Rows
from ray_train.architectures.layers.models import Encoding
from ray_train.architectures.layers.operations import speed_up
from ray_train.architectures.shape import Shape, stock_config
from ray_train.data.batch import IGNORED, Batch

Arguments = Mapping[str, Tensor]


def in_the_encoder(model: Any, names: Iterable[str]) -> list[str]:
    """Those of the tensors that may not start anew, as a head and a pooler may."""
    encoder = {id(weight) for weight in model.base_model.parameters()}
    inside = {name for name, weight in model.named_parameters() if id(weight) in encoder}
    return [name for name in names if name in inside and "pooler" not in name]


class StockEncoder(Encoding):
    needs_mask = True
    auto_class: ClassVar[Any] = transformers.AutoModel

    def __init__(self, shape: Shape, config: Mapping[str, Any]) -> None:
        nn.Module.__init__(self)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.shape, self.stock = shape, self.auto_class.from_config(stock_config(config))
        speed_up(self.stock)

    @property
    def words(self) -> Tensor:  # type: ignore[override]
        weight: Tensor = self.stock.get_input_embeddings().weight
        return weight

    def recompute(self) -> None:
        if not self.stock.supports_gradient_checkpointing:
            cause = f"Transformers cannot compute the layers of `{self.shape.model_type}` twice"
            raise InputError(cause, "pretrain.activation_checkpointing", "leave it out")
        self.stock.gradient_checkpointing_enable({"use_reentrant": False})

    def arguments(self, rows: Rows) -> Arguments:
        grid = rows.layout
        assert isinstance(grid, Grid)
        ids = grid.spread(rows.ids[:, None])[..., 0]
        real = torch.ones_like(ids).bool() if grid.visible is None else grid.visible[:, 0, 0]
        padded = ids.where(real, self.stock.config.pad_token_id or 0)
        return {"input_ids": padded, "attention_mask": real.long()}

    def encode(self, rows: Rows, wanted: Tensor | None, visible: Tensor | None = None) -> Tensor:
        assert isinstance(rows.layout, Grid)
        states = rows.layout.collect(self.stock.base_model(**self.arguments(rows))[0])
        return states if wanted is None else states.index_select(0, wanted)

    # Transformers knows the old names of tensors, and how to begin those that a file lacks.

    def init_weights(self, seed: int) -> None:
        torch.manual_seed(seed)

    def load(self, file: Path) -> list[str]:
        """Returns the names of the tensors that the file lacks."""
        loaded, report = type(self.stock).from_pretrained(
            None,
            config=stock_config(self.shape.stock or {}),
            state_dict=load_file(file),
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
        misshapen = (name for name, *_ in report["mismatched_keys"])
        if unusable := [*in_the_encoder(loaded, report["missing_keys"]), *misshapen]:
            raise ValueError(f"{min(unusable)} is missing or misshapen")
        own = self.stock.state_dict()
        for name, tensor in loaded.state_dict().items():
            own[name][tuple(map(slice, tensor.shape))] = tensor  # ours may have more tokens
        return sorted(report["missing_keys"])

    def tables(self) -> Sequence[Tensor]:
        """The tensors that have a row for each token."""
        count = self.shape.vocab_size
        return [each.data for each in self.parameters() if count in each.shape[:1]]

    def saved(self) -> dict[str, Tensor]:
        """Its tensors, under the names by which Transformers saves them."""
        with tempfile.TemporaryDirectory() as folder:
            self.stock.save_pretrained(folder, max_shard_size="1TB")
            return load_file(Path(folder, "model.safetensors"))


class StockMaskedLM(StockEncoder):
    auto_class = transformers.AutoModelForMaskedLM

    @cached_property
    def _scorer(self) -> "TargetScorer":
        return TargetScorer(self.stock)

    def predict(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What it predicts with are the logits themselves."""
        rows = self.rows(batch)
        grid = rows.layout
        assert isinstance(grid, Grid)
        cells = rows.targets if grid.cell_of_row is None else grid.cell_of_row[rows.targets]
        return self._scorer(self.arguments(rows), cells), rows.labels

    def token_loss(self, states: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(states.float(), labels, ignore_index=IGNORED, reduction="sum")


class TargetScorer:
    """A masked LM's logits at some cells of a batch. Its head is given no others, if that is safe.

    It is safe when a trial gives the same logits as the whole, which most heads do.
    """

    def __init__(self, model: Any) -> None:
        self._model, was_training = model, model.training
        ids = torch.arange(5, 37, device=model.device).view(2, 16)
        trial = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        cells = torch.arange(1, 32, 5, device=model.device)
        with torch.no_grad(), torch.autocast(ids.device.type, enabled=False):
            whole = self._from_whole(model.eval(), trial, cells)
            try:
                self.is_sparing = torch.allclose(self._alone(model, trial, cells), whole, atol=1e-3)
            except (RuntimeError, ValueError, TypeError, IndexError):
                self.is_sparing = False
        model.train(was_training)

    def __call__(self, arguments: Arguments, cells: Tensor) -> Tensor:
        return (self._alone if self.is_sparing else self._from_whole)(self._model, arguments, cells)

    @staticmethod
    def _from_whole(model: Any, arguments: Arguments, cells: Tensor) -> Tensor:
        logits: Tensor = model(**arguments).logits
        length = arguments["input_ids"].shape[1]
        return logits[cells // length, cells % length]

    @staticmethod
    def _alone(model: Any, arguments: Arguments, cells: Tensor) -> Tensor:
        length = arguments["input_ids"].shape[1]

        def keep_cells(_model: Any, _given: Any, output: Any) -> None:
            output["last_hidden_state"] = output[0][cells // length, cells % length][None]

        with model.base_model.register_forward_hook(keep_cells):
            logits: Tensor = model(**arguments).logits
        return logits.view(len(cells), logits.shape[-1])
