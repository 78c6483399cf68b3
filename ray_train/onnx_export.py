"""A Hugging Face folder as a graph for ONNX Runtime, and how far the two differ."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from danlu.formats.model import ONNX_FILE
from danlu.formats.pipeline import read_pipeline
from danlu.io.store import Store
from ray_train.embeddings.encoder import Encoder, Modules

Inputs = dict[str, Tensor]

# Of several lengths and scripts. The check runs other shapes than the one that is traced.
_TEXTS = [
    "A short one.",
    "Prices rose 3% in Oslo, the bank said on Tuesday, and Ada Lovelace did not agree. " * 12,
    "一个女孩正在梳头，一群男人在海滩上踢足球。",
    "How are the tides made?",
]
_HEAD_OUTPUTS = ("logits", "start_logits", "end_logits")


class Graph(nn.Module):
    """The model with named tensors for its outputs. An embedder's include its sentence vectors."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.sentence_modules, self.prompt_tokens = None, 0
        config = transformers.AutoConfig.from_pretrained(folder)
        if pipeline := read_pipeline(Store(str(folder))):
            encoder = Encoder(folder, None, torch.device("cpu"), model=_load(folder, "AutoModel"))
            self.model, self.prompt_tokens = encoder.model, encoder.prompt_tokens
            self.sentence_modules = Modules(pipeline, folder, torch.device("cpu"))
        else:
            self.model = _load(folder, (config.architectures or ["AutoModel"])[0])
        self.names = ["input_ids", "attention_mask"]
        if config.is_encoder_decoder and self.model.can_generate():
            self.names.append("decoder_input_ids")
        elif (
            "token_type_ids" in self.tokenizer.model_input_names
            and getattr(config, "type_vocab_size", 1) > 1
        ):
            self.names.append("token_type_ids")
        self.eval()

    def inputs(self, texts: list[str], longest: int) -> Inputs:
        longest = min(longest, self.tokenizer.model_max_length)
        encoded = self.tokenizer(
            texts,
            texts[::-1],
            padding=True,
            truncation=True,
            max_length=longest,
            return_tensors="pt",
        )
        given = {**encoded, "decoder_input_ids": encoded["input_ids"][:, : longest // 2].clone()}
        return {name: given[name] for name in self.names}

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        given = dict(zip(self.names, tensors, strict=True))
        if self.sentence_modules:
            states = self.model(**given, output_hidden_states=True).hidden_states
            vectors = self.sentence_modules(states, given["attention_mask"], self.prompt_tokens)
            return {"last_hidden_state": states[-1], "sentence_embedding": vectors}
        output = self.model(
            **given, **({"use_cache": False} if self.model.config.is_encoder_decoder else {})
        )
        own = {name: output[name] for name in _HEAD_OUTPUTS if name in output}
        return own or {next(iter(output)): output[0]}


def _load(folder: Path, class_name: str) -> Any:
    return getattr(transformers, class_name).from_pretrained(folder, dtype=torch.float32)


def write_graph(graph: Graph, folder: Path) -> None:
    traced = graph.inputs(_TEXTS[:3], 12)
    axes = {
        name: {0: "batch", 1: "written" if name.startswith("decoder") else "tokens"}
        for name in traced
    }
    with torch.no_grad(), _quiet():
        torch.onnx.export(
            graph,
            tuple(traced.values()),
            folder / ONNX_FILE,
            input_names=[*traced],
            output_names=[*graph(*traced.values())],
            dynamic_shapes=(tuple(axes.values()),),
            external_data=False,  # unless it is too large for one file
            verbose=False,
        )


def quantise(folder: Path) -> None:
    """Weights in 8 bits, and activations too as they are computed, so it needs no calibration."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    model = onnx.load(folder / ONNX_FILE)
    del model.graph.value_info[:]  # the exporter's shapes predate its own rewrites
    for file in folder.glob(f"{ONNX_FILE}*"):
        file.unlink()
    with _quiet():
        # Seven bits of each weight, since processors without VNNI overflow on eight.
        quantize_dynamic(
            model,
            folder / ONNX_FILE,
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )


@torch.no_grad()
def largest_difference(graph: Graph, exported: Any) -> float:
    """In any output at a real token, as a share of that output's largest value."""
    positions = getattr(graph.model.config, "max_position_embeddings", 512) - 2
    differences = []
    for texts in (_TEXTS, _TEXTS[:1]):
        given = graph.inputs(texts, min(positions, 200))
        found, real = exported(**given), given["attention_mask"].bool()
        for name, expected in graph(*given.values()).items():
            gap = (found[name] - expected).abs()
            is_by_token = (
                gap.shape[:2] == real.shape
                and name != "sentence_embedding"
                and (gap.ndim == 3 or name != "logits")
            )
            differences.append((gap[real] if is_by_token else gap).max() / expected.abs().max())
    return float(torch.stack(differences).max())


@contextmanager
def _quiet() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
