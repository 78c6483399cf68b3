"""Rewrites a published model as safetensors and tokenizer.json, and reads it back for its gate.

No pickle and no code comes along, and none is run. A sentence-transformers pipeline is kept.
"""

import json
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from safetensors import safe_open
from transformers.models.auto import modeling_auto

from danlu import progress
from danlu.errors import InputError
from danlu.formats.model import FOLDER, HEADS, HEADS_FILE, WEIGHTS
from danlu.formats.pipeline import (
    MODULE_WEIGHTS,
    Pipeline,
    WeightedLayerPooling,
    module_folders,
    numbered,
    read_pipeline,
)
from danlu.formats.tokenizer import CONFIG, ROLES, read_tokenizer
from danlu.io.store import Store
from danlu.kinds import pretrained as casing
from danlu.storage.node_cache import local_file
from data_quality.measurements import Row
from ray_train.architectures import shape_to_continue, usable_positions
from ray_train.embeddings.encoder import Modules
from tasks.core.stage import Built, Job
from tasks.pretrained.origins import SENTENCEPIECE, Origin, matching, weights_among

_ENCODERS = {
    *modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    *modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
}
_MISLABELLED_TYPES = ("bert", "roberta", "xlm-roberta", "albert", "bart", "t5", "mt5")
_GENERATION = "generation_config.json"
_EMBEDDINGS = ("word_embeddings", "tok_embeddings", "embed_tokens", "shared")


def import_model(job: Job, origin: Origin, is_continued: bool) -> Built:
    transformers.logging.set_verbosity_error()
    with progress.track(f"Importing {origin.model}"), tempfile.TemporaryDirectory() as scratch:
        root, target = origin.fetch(job, Path(scratch, "source")), Path(scratch, FOLDER)
        pipeline = read_pipeline(Store(str(root)), origin.place)
        source = root / module_folders(Store(str(root)))[0]
        names = origin.model_files([path.name for path in source.glob("*")])
        given = _read_json(source / "config.json", origin)
        config = _configuration(given, origin)
        if is_continued:
            shape_to_continue(given | {"model_type": config.model_type}, origin.place)
        config.save_pretrained(target)
        if config.is_encoder_decoder:
            _keep_generation_settings(source, given, target, origin)
        tokenizer = _read_tokenizer(source, names, config, origin)
        for role in ROLES if is_continued else ["pad"]:
            if getattr(tokenizer, f"{role}_token") is None:
                raise InputError(f"the model's tokenizer has no {role} token", origin.place)
        tokenizer.save_pretrained(target)
        weights = [source / name for name in names if name != HEADS_FILE]
        # One of our own models is in this form already.
        own = job.inputs.get("model") or job.inputs.get("pretrained")
        shared = {p: own.stored(p) for p in (WEIGHTS, HEADS) if own and p in own.manifest.files}
        target_weights = None if WEIGHTS in shared else Path(scratch, WEIGHTS)
        parameters = _convert_weights(weights, target_weights, origin)
        if HEADS_FILE in names and HEADS not in shared:
            _convert_weights([source / HEADS_FILE], Path(scratch, HEADS), origin)
        if pipeline:
            length = _sentence_length(pipeline, tokenizer, config)
            pipeline = _import_modules(pipeline, root, target, config, length, origin)
        checksums = job.output.upload_folder(target, FOLDER)
    metrics = _shape(config) | {"parameters": parameters, "modules": str(pipeline) or "none"}
    metrics[casing.METRIC] = _lowers_case(tokenizer)
    return Built(
        metrics | ({"revision": root.name} if "hub" in job.settings else {}), checksums, shared
    )


def inspect_model(output: Store, built: Built, needs_mask: bool) -> Row:
    non_finite = embeddings = 0
    with safe_open(local_file(output, WEIGHTS, built.files[WEIGHTS]), "pt") as weights:
        for name in weights.keys():  # noqa: SIM118 (not a dict)
            tensor = weights.get_tensor(name)
            non_finite += int((~tensor.isfinite()).sum())
            if name.removesuffix(".weight").endswith(_EMBEDDINGS):
                embeddings = len(tensor)
    tokens = read_tokenizer(output).get_vocab()
    if not needs_mask:  # fine-tuned BARTs have dropped its embedding
        tokens.pop(str(output.read_json(CONFIG).get("mask_token")), None)
    spare = embeddings - max(tokens.values()) - 1
    return built.metrics | {"non_finite_weights": non_finite, "spare_embeddings": spare}


def _read_json(file: Path, origin: Origin) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"the model's {file.name} is not valid: {error}", origin.place) from error


def _configuration(given: dict[str, Any], origin: Origin) -> Any:
    model_type = str(given.get("model_type", "bert"))  # the first BERTs predate the key
    if model_type not in _ENCODERS:
        cause = f"`{model_type}` is no text encoder or encoder-decoder that Transformers knows"
        raise InputError(cause, origin.place, "choose a model such as BERT, RoBERTa, BART or T5")
    try:
        kept = {key: value for key, value in given.items() if key != "auto_map"}  # it names code
        return transformers.CONFIG_MAPPING[model_type].from_dict(kept)
    except Exception as error:  # its validators raise classes of their own
        raise InputError(f"the model's config.json is not valid: {error}", origin.place) from error


def _shape(config: Any) -> dict[str, Any]:
    return {
        "model_type": config.model_type,
        "layers": config.num_hidden_layers,
        "hidden_size": config.hidden_size,
        "heads": getattr(config, "num_attention_heads", None),
        "max_length": usable_positions(config.to_dict()),
        "vocab_size": config.vocab_size,
    }


def _sentence_length(pipeline: Pipeline, tokenizer: Any, config: Any) -> int:
    """Newer releases of sentence-transformers keep it as the tokenizer's limit."""
    positions: int = _shape(config)["max_length"]
    if pipeline.max_length and not hasattr(config, "max_position_embeddings"):
        return pipeline.max_length
    return min(pipeline.max_length or int(tokenizer.model_max_length), positions)


def _keep_generation_settings(
    source: Path, config: dict[str, Any], target: Path, origin: Origin
) -> None:
    """Older models keep them in config.json, from which Transformers now drops them."""
    given = _read_json(source / _GENERATION, origin) if (source / _GENERATION).exists() else config
    known = transformers.GenerationConfig().to_dict().keys() - {"_from_model_config"}
    settings = {key: value for key, value in given.items() if key in known}
    (target / _GENERATION).write_text(json.dumps(settings, indent=1))


def _read_tokenizer(source: Path, names: list[str], config: Any, origin: Origin) -> Any:
    fix = "save the model's tokenizer in the same folder"
    vocabularies = matching(names, "vocab.*", *SENTENCEPIECE)
    if "tokenizer.json" not in names:
        if not vocabularies:
            raise InputError("the model has no tokenizer", origin.place, fix)
        if matching(names, *SENTENCEPIECE) and not find_spec("sentencepiece"):
            cause = "the model's tokenizer is a SentencePiece file, which must be converted"
            raise InputError(cause, origin.place, "pip install sentencepiece protobuf")
    # Many Chinese "RoBERTa" and "BART" models have BERT's vocab.txt, whatever their type says.
    is_wordpiece = vocabularies == ["vocab.txt"] and config.model_type in _MISLABELLED_TYPES
    loader = transformers.BertTokenizer if is_wordpiece else transformers.AutoTokenizer
    try:
        tokenizer = loader.from_pretrained(source, trust_remote_code=False)
        if (
            tokenizer.is_fast
            and _lowers_case(tokenizer)
            and (told := casing.casing_of(Store(str(source))))
        ):
            tokenizer = loader.from_pretrained(source, trust_remote_code=False, **told)
    except Exception as error:  # each kind of tokenizer fails in its own way
        raise InputError(
            f"cannot read the model's tokenizer: {error}", origin.place, fix
        ) from error
    if not tokenizer.is_fast:
        cause = f"{type(tokenizer).__name__} cannot be saved as a tokenizer.json"
        raise InputError(cause, origin.place, "choose another model")
    return tokenizer


def _lowers_case(tokenizer: Any) -> bool:
    normalizer = tokenizer.backend_tokenizer.normalizer
    return normalizer is not None and "A" not in normalizer.normalize_str("A")


def _convert_weights(files: list[Path], target: Path | None, origin: Origin) -> int:
    """Writes them to any target, and returns the number of parameters, counting tied ones once."""
    tensors: dict[str, torch.Tensor] = {}
    for file in files:
        try:
            if file.suffix == ".safetensors":
                tensors |= safetensors.torch.load_file(file)
            elif file.suffix == ".bin":
                loaded = torch.load(file, map_location="cpu", weights_only=True)
                tensors |= {name: tensor.contiguous() for name, tensor in loaded.items()}
        except Exception as error:  # pickle, zip and safetensors each have their own
            cause = f"{file.name} is damaged, or holds more than tensors ({type(error).__name__})"
            raise InputError(cause, origin.place, "download or save the model again") from error
    distinct = {t.data_ptr(): t.numel() for t in tensors.values() if t.is_floating_point()}
    if target:
        copies = {name: tensor.clone() for name, tensor in tensors.items()}
        safetensors.torch.save_file(copies, target, {"format": "pt"})
    return sum(distinct.values())


def _import_modules(
    given: Pipeline, source: Path, target: Path, config: Any, max_length: int, origin: Origin
) -> Pipeline:
    """`max_length` is written down, since the tokenizer's own limit changes in training."""
    modules = {
        path: module
        for path, module in given.modules.items()
        # Unless the config asks for the layers' states, sentence-transformers skips this one.
        if config.output_hidden_states or not isinstance(module, WeightedLayerPooling)
    }
    pipeline = replace(given, modules=numbered(modules.values()), max_length=max_length)
    pipeline.write(Store(str(target)))
    for (old, module), new in zip(modules.items(), pipeline.modules, strict=True):
        if module.has_weights:
            names = weights_among(Store(str(source)).names(old))
            files = [source / old / name for name in names]
            _convert_weights(files, target / new / MODULE_WEIGHTS, origin)
    _try_out(pipeline, target, config, origin)
    return pipeline


def _try_out(pipeline: Pipeline, folder: Path, config: Any, origin: Origin) -> None:
    states = [torch.ones(1, 2, config.hidden_size)] * (config.num_hidden_layers + 1)
    try:
        vector = Modules(pipeline, folder, torch.device("cpu"))(states, torch.ones(1, 2).long(), 0)
    except (KeyError, RuntimeError) as error:
        cause = f"the weights of the model's modules ({pipeline}) are missing or misshapen: {error}"
        raise InputError(cause, origin.place, "download or save the model again") from error
    if vector.shape[1] != pipeline.dimensions or not vector.isfinite().all():
        cause = f"the model's modules ({pipeline}) give no {pipeline.dimensions} finite numbers"
        raise InputError(cause, origin.place, "download or save the model again")
