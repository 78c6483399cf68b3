"""Sentence vectors from an encoder, by Danlu's poolings or by the model's own modules."""

import copy
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from safetensors.torch import load_file
from tokenizers import normalizers
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from danlu.errors import DanluError, DivergedError, InputError
from danlu.formats.model import AnyPooling
from danlu.formats.pipeline import (
    MODULE_WEIGHTS,
    Dense,
    LayerNorm,
    Mode,
    Module,
    Normalize,
    Pipeline,
    Pooling,
    WeightedLayerPooling,
    read_pipeline,
)
from danlu.io.store import Store
from ray_train.architectures.layers.operations import Linear
from ray_train.onnx_runtime import OnnxModel, is_onnx

# The hidden states that each mean averages. State 0 is the input embedding, not the first layer.
AVERAGED_STATES = {"mean": (-1,), "last-two": (-2, -1), "first-last": (1, -1)}

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16_384}
# Far more than a token ever holds, so that a runaway line costs no more than a long sentence.
_CHARACTERS_A_TOKEN = 100


Weights = dict[str, Tensor]


class Encoder:
    """Makes one pass over each distinct sentence, for every pooling at once.

    Always in 32 bits: whitening magnifies rounding errors along with the weakest directions.
    """

    def __init__(
        self,
        folder: Path,
        max_length: int | None,
        device: torch.device,
        prompt: str | None = None,
        model: Any = None,
    ) -> None:
        """Whatever the pooling, text is read as the model's pipeline says, if it has one.

        The folder's weights are loaded frozen, unless a `model` that is being trained is given.
        """
        self.model = _load_frozen(folder).to(device) if model is None else model
        self.folder = Path(folder)
        self.pipeline = read_pipeline(Store(str(folder)))
        self.prompt = self.pipeline.prompt() if prompt is None else prompt
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        if self.pipeline.lower_case:
            backend = self.tokenizer.backend_tokenizer
            steps = filter(None, [normalizers.Lowercase(), backend.normalizer])
            backend.normalizer = normalizers.Sequence([*steps])
        own = self.pipeline.max_length
        limit = max(own or 0, min(_usable_positions(self.model), self.tokenizer.model_max_length))
        self.max_length: int = min(max_length or own or limit, limit)

    def with_prompt(self, prompt: str) -> Self:
        """Shares the model."""
        other = copy.copy(self)
        other.prompt = prompt
        vars(other).pop("prompt_tokens", None)
        return other

    @torch.no_grad()
    def encode(
        self,
        sentences: Sequence[str],
        poolings: Sequence[AnyPooling],
        report: Callable[[float], None] = lambda share_done: None,
    ) -> dict[AnyPooling, Tensor]:
        """A row for each sentence, in the order given."""
        places = {sentence: place for place, sentence in enumerate(dict.fromkeys(sentences))}
        ids = self._tokenize([*places])
        pooled = {each: torch.empty(len(ids), self.dimensions(each)) for each in poolings}
        done, total = 0, sum(map(len, ids))
        for rows, padded, mask in self._batches(ids):
            states = self._states(padded, mask)
            for pooling, vectors in pooled.items():
                vectors[rows] = self._pool(states, mask, pooling).cpu()
                if not vectors[rows].isfinite().all():
                    raise _not_finite(states[-1])
            done += int(mask.sum())
            report(done / total)
        order = [places[sentence] for sentence in sentences]
        return {pooling: vectors[order] for pooling, vectors in pooled.items()}

    def differentiable(self, sentences: Sequence[str], pooling: AnyPooling) -> Tensor:
        """The backward pass encodes each batch again, so memory does not grow with their number."""

        def pooled(padded: Tensor, mask: Tensor) -> Tensor:
            return self._pool(self._states(padded, mask), mask, pooling)

        order, vectors = [], []
        for rows, padded, mask in self._batches(self._tokenize(sentences)):
            order += rows
            vectors.append(checkpoint(pooled, padded, mask, use_reentrant=False))
        return torch.cat(vectors)[torch.tensor(order).argsort()]

    def _batches(self, ids: list[list[int]]) -> Iterator[tuple[list[int], Tensor, Tensor]]:
        """The rows of each, their padded ids, and its mask."""
        for rows in length_batches([*map(len, ids)], _BATCH_TOKENS[self.model.device.type]):
            batch = self.tokenizer.pad(
                {"input_ids": [ids[row] for row in rows]},
                padding_side="right",
                return_attention_mask=True,
                return_tensors="pt",
            ).to(self.model.device)
            yield rows, batch["input_ids"], batch["attention_mask"]

    def _states(self, ids: Tensor, mask: Tensor) -> Sequence[Tensor]:
        output = self.model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return output.hidden_states

    def dimensions(self, pooling: AnyPooling) -> int:
        return self.pipeline.dimensions if pooling == "own" else int(self.model.config.hidden_size)

    def _pool(self, states: Sequence[Tensor], mask: Tensor, pooling: AnyPooling) -> Tensor:
        """Means include the special tokens and leave out the padding."""
        if pooling == "own":
            return self._modules(states, mask, self.prompt_tokens)
        if pooling == "cls":
            return states[-1][:, 0]
        tokens = torch.stack([states[layer] for layer in AVERAGED_STATES[pooling]]).mean(0)
        return _pool_tokens(tokens, mask, "mean")

    @cached_property
    def _modules(self) -> "Modules":
        return Modules(self.pipeline, self.folder, self.model.device)

    @cached_property
    def prompt_tokens(self) -> int:
        """With the special token that opens a sequence, and without the one that closes it."""
        [ids] = self._tokenize([""])
        return len(ids) - (ids[-1] in self.tokenizer.all_special_ids) if self.prompt else 0

    def word_vectors_by_frequency(self, sentences: Sequence[str]) -> tuple[Tensor, list[int]]:
        """The input embeddings, and the tokens that the sentences use, commonest first."""
        counts = Counter(token for ids in self._tokenize(sentences) for token in ids)
        special = set(self.tokenizer.all_special_ids)
        ranked = [token for token, _ in counts.most_common() if token not in special]
        return self.model.get_input_embeddings().weight.cpu(), ranked

    def count_cut(self, sentences: Sequence[str]) -> int:
        return sum(len(ids) > self.max_length for ids in self._tokenize(sentences, spare=1))

    def _tokenize(self, sentences: Sequence[str], spare: int = 0) -> list[list[int]]:
        if not sentences:
            return []
        heads = [self.prompt + each[: _CHARACTERS_A_TOKEN * self.max_length] for each in sentences]
        encoded = self.tokenizer(heads, truncation=True, max_length=self.max_length + spare)
        return list(encoded["input_ids"])


def _not_finite(last_state: Tensor) -> DanluError:
    if last_state.isfinite().all():
        cause = "the model's sentence-transformers modules give vectors that are not finite"
        return DanluError(
            cause, fix="check their weights, and that the prompt leaves room for text"
        )
    cause = "the model's hidden states are not finite, even in fp32: its weights are too large"
    return DivergedError(cause, fix="choose another model, or train it again at a lower rate")


def length_batches(lengths: Sequence[int], tokens: int) -> Iterator[list[int]]:
    """Rows of like length, so that little is padding. The longest come first, to fail early."""
    rows = sorted(range(len(lengths)), key=lambda row: -lengths[row])
    start = 0
    while start < len(rows):
        stop = start + max(1, tokens // lengths[rows[start]])
        yield rows[start:stop]
        start = stop


def _load_frozen(folder: Path) -> Any:
    if is_onnx(folder):
        return OnnxModel(folder)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = transformers.AutoModel.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    unused = re.compile(r"pooler|^decoder\.")  # an embedder made of a T5 has no decoder
    if missing := sorted(name for name in report["missing_keys"] if not unused.search(name)):
        cause = f"the model lacks {len(missing)} of its weights, such as {missing[0]}"
        raise InputError(cause, fix="save the model again")
    encoder = model.get_encoder() if hasattr(model, "decoder") else model
    for layer in encoder.modules():
        if type(layer) is nn.Linear and layer.bias is not None:
            layer.__class__ = Linear  # the same layer, with the trainer's faster kernel on a CPU
    return encoder.eval().requires_grad_(False)


def _usable_positions(model: Any) -> int:
    # RoBERTa and MPNet number their positions from one past the padding id.
    table = getattr(getattr(model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    positions = getattr(model.config, "max_position_embeddings", 512)  # T5's are relative
    return int(positions - (0 if padding is None else padding + 1))


class Modules:
    """Runs sentence-transformers' stock modules, from a model's hidden states to a vector."""

    def __init__(self, pipeline: Pipeline, folder: Path, device: torch.device) -> None:
        self._kept = pipeline.truncate_dim
        self._steps = [
            (module, _load_weights(folder / path, device) if module.has_weights else {})
            for path, module in pipeline.modules.items()
        ]

    def __call__(self, states: Sequence[Tensor], mask: Tensor, prompt_tokens: int) -> Tensor:
        """`states` are those of every layer, padded on the right."""
        x = states[-1]
        for module, weights in self._steps:
            if isinstance(module, WeightedLayerPooling):
                shares = weights["layer_weights"] / weights["layer_weights"].sum()
                x = torch.einsum(
                    "l,lbtw->btw", shares, torch.stack([*states[module.layer_start :]])
                )
            elif isinstance(module, Pooling):
                pooled = mask.clone()
                pooled[:, : 0 if module.include_prompt else prompt_tokens] = 0
                x = torch.cat([_pool_tokens(x, pooled, mode) for mode in module.pooling_mode], 1)
            else:
                x = _transform(x, module, weights)
        return x[:, : self._kept]


def _pool_tokens(tokens: Tensor, mask: Tensor, mode: Mode) -> Tensor:
    rows, places = torch.arange(mask.shape[0]), torch.arange(1, mask.shape[1] + 1).to(mask) * mask
    if mode == "cls":
        return tokens[rows, mask.argmax(1)]
    if mode == "lasttoken":
        return tokens[rows, places.argmax(1)]
    if mode == "max":
        return tokens.masked_fill(mask[..., None] == 0, -torch.inf).amax(1)
    weights = places if mode == "weightedmean" else mask
    total = weights.sum(1, keepdim=True)
    divisor = total.sqrt() if mode == "mean_sqrt_len_tokens" else total
    return (tokens * weights[..., None]).sum(1) / divisor


def _transform(x: Tensor, module: Module, weights: Weights) -> Tensor:
    if isinstance(module, Dense):
        activation = getattr(torch.nn, module.activation_function.rpartition(".")[2])()
        bias = weights["linear.bias"] if module.bias else None
        y: Tensor = activation(F.linear(x, weights["linear.weight"], bias))
        if not module.use_residual:
            return y
        return y + (x if x.shape == y.shape else F.linear(x, weights["residual.weight"]))
    if isinstance(module, LayerNorm):
        return F.layer_norm(x, [module.dimension], weights["norm.weight"], weights["norm.bias"])
    return F.normalize(x) if isinstance(module, Normalize) else x  # dropout is for training


def _load_weights(folder: Path, device: torch.device) -> Weights:
    stored = load_file(folder / MODULE_WEIGHTS)
    return {name: tensor.to(device, torch.float32) for name, tensor in stored.items()}
