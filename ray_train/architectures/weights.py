"""Our models' weights, to and from the tensors of a Hugging Face folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from safetensors.torch import load_file
from torch import Tensor

from danlu.errors import InputError
from ray_train.architectures import architecture_of
from ray_train.architectures.base import WORDS
from ray_train.architectures.layers.models import WEIGHT_SPREAD, Model

if TYPE_CHECKING:
    from ray_train.architectures.layers.stock import StockEncoder

# By our own names: the tensors that grow with the vocabulary, and the last gain of each head
# that scores it.
_ONE_ROW_A_TOKEN = ("words", "head.bias", "other_heads.span_boundary.bias")
_LAST_GAINS = ("head.norm.weight", "other_heads.span_boundary.second_norm.weight")


def published_views(model: Model) -> dict[str, Tensor]:
    """The model's weights under their published names. Writing to one changes the model."""
    architecture, views = architecture_of(model.shape), dict[str, Tensor]()
    for own_name, tensor in model.state_dict().items():
        if names := architecture.published_names(own_name):
            views.update(zip(names, tensor.chunk(len(names)), strict=True))
    return views


def published(model: Model) -> tuple[str, dict[str, Tensor]]:
    """The class of Transformers that the model is exported as, and that class's tensors."""
    if model.shape.stock:
        wrapper = cast("StockEncoder", model)
        return type(wrapper.stock).__name__, wrapper.saved()
    architecture, tensors = architecture_of(model.shape), published_views(model)
    name = architecture.class_for(tensors)
    if name.endswith("Model"):
        tensors = {architecture.headless_name(key): each for key, each in tensors.items()}
    return name, tensors


def unpublished_views(model: Model) -> dict[str, Tensor]:
    """The heads that the model's class in Transformers has no place for."""
    architecture = architecture_of(model.shape)
    return {
        _unpublished_name(own_name): tensor
        for own_name, tensor in model.state_dict().items()
        if not architecture.published_names(own_name)
    }


def _unpublished_name(own_name: str) -> str:
    return own_name.removeprefix("other_heads.")


def load_weights(
    model: Model, files: Sequence[Path], added: Sequence[tuple[int, list[int]]]
) -> list[str]:
    """Returns the names of the tensors that the files lack, which stay as they were initialised.

    `added` has each token that the files lack, with the tokens that spelt it before.
    """
    if model.shape.stock:
        return _load_stock(cast("StockEncoder", model), files[0], added)
    architecture = architecture_of(model.shape)
    canonical = architecture.canonical_name
    stored = {canonical(name): each for file in files for name, each in load_file(file).items()}
    if WORDS not in stored:
        raise _misfit("it has no word embeddings")
    for name in architecture.zero_tensors:
        if name in stored and stored[name].any():
            raise _misfit(f"its {name} is not zero")
    missing = []
    for own_name, tensor in model.state_dict().items():
        names = architecture.published_names(own_name) or [_unpublished_name(own_name)]
        for name, target in zip(names, tensor.chunk(len(names)), strict=True):
            if (source := stored.get(canonical(name))) is None:
                missing.append(name)
                if own_name in _LAST_GAINS:
                    # Against trained embeddings, a new head would guess wildly and upset the rest.
                    target.fill_(min(1, WEIGHT_SPREAD / float(stored[WORDS].float().std())))
                continue
            grows = own_name in _ONE_ROW_A_TOKEN
            rows = target[: len(source)] if grows else target
            if rows.shape != source.shape:
                raise _misfit(f"{name} is {list(source.shape)}, not {list(target.shape)}")
            rows.copy_(source)
            if grows:
                _start_from_pieces(target, added)
    return missing


def _load_stock(
    model: "StockEncoder", file: Path, added: Sequence[tuple[int, list[int]]]
) -> list[str]:
    try:
        missing = model.load(file)
    except ValueError as error:
        raise _misfit(str(error)) from error
    for table in model.tables():
        _start_from_pieces(table, added)
    return missing


def _start_from_pieces(table: Tensor, added: Sequence[tuple[int, list[int]]]) -> None:
    for token, pieces in added:
        if pieces:
            table[token] = table[pieces].mean(0)


def _misfit(detail: str) -> InputError:
    return InputError(
        f"the pretrained model's weights do not fit its config: {detail}",
        "pretrain.init_from",
        "check that Transformers' AutoModelForMaskedLM can load it",
    )
