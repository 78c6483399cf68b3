"""Rewrites a published model as safetensors and tokenizer.json: no pickles, and no code."""

import json
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import transformers
from transformers.models.auto import modeling_auto

from danlu import progress
from danlu.errors import InputError
from danlu.formats import casing
from danlu.formats.model import FOLDER, HEADS, HEADS_FILE, WEIGHTS
from danlu.formats.pipeline import Pipeline, module_folders, read_pipeline
from danlu.formats.tokenizer import ROLES
from danlu.workspace import Store
from ray_train.hf.config import CLASSES
from tasks.pretrained.modules import import_modules
from tasks.pretrained.origins import SENTENCEPIECE, Origin, matching
from tasks.pretrained.weights import convert_weights
from tasks.stage import Built, Job

_ENCODERS = {
    *modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES,
    *modeling_auto.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES,
}
# These number their positions from one past the padding id.
_OFFSET_TYPES = ("roberta", "roberta-xl", "camembert", "mpnet", "longformer", "data2vec-text")
_MISLABELLED_TYPES = ("bert", "roberta", "xlm-roberta", "albert", "bart", "t5", "mt5")
_RELATIVE_LENGTH = 512  # for a model with relative positions, such as T5
_GENERATION = "generation_config.json"


def import_model(job: Job, origin: Origin, is_continued: bool) -> Built:
    transformers.logging.set_verbosity_error()
    with progress.track(f"Importing {origin.model}"), tempfile.TemporaryDirectory() as scratch:
        root, target = origin.fetch(job, Path(scratch, "source")), Path(scratch, FOLDER)
        pipeline = read_pipeline(Store(str(root)), origin.place)
        source = root / module_folders(Store(str(root)))[0]
        names = origin.model_files([path.name for path in source.glob("*")])
        given = _read_json(source / "config.json", origin)
        config = _configuration(given, origin, is_continued)
        config.save_pretrained(target)
        if config.is_encoder_decoder:
            _keep_generation_settings(source, given, target, origin)
        tokenizer = _read_tokenizer(source, names, config, origin)
        for role in ROLES if is_continued else ["pad"]:
            if getattr(tokenizer, f"{role}_token") is None:
                raise InputError(f"the model's tokenizer has no {role} token", origin.place)
        tokenizer.save_pretrained(target)
        weights = [source / name for name in names if name != HEADS_FILE]
        parameters = convert_weights(weights, Path(scratch, WEIGHTS), origin)
        if HEADS_FILE in names:
            convert_weights([source / HEADS_FILE], Path(scratch, HEADS), origin)
        if pipeline:
            length = _sentence_length(pipeline, tokenizer, config)
            pipeline = import_modules(pipeline, root, target, config, length, origin)
        checksums = job.output.upload_folder(target, FOLDER)
    metrics = _shape(config) | {"parameters": parameters, "modules": str(pipeline) or "none"}
    metrics[casing.METRIC] = _lowers_case(tokenizer)
    return Built(metrics | ({"revision": root.name} if "hub" in job.settings else {}), checksums)


def _read_json(file: Path, origin: Origin) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(f"the model's {file.name} is not valid: {error}", origin.place) from error


def _configuration(given: dict[str, Any], origin: Origin, is_continued: bool) -> Any:
    model_type = str(given.get("model_type", "bert"))  # the first BERTs predate the key
    if is_continued and model_type not in CLASSES:
        fix = f"choose a model of type {', '.join(CLASSES)}"
        raise InputError(f"a model of type `{model_type}` cannot be continued", origin.place, fix)
    if model_type not in _ENCODERS:
        cause = f"`{model_type}` is no text encoder or encoder-decoder that Transformers knows"
        raise InputError(cause, origin.place, "choose a model such as BERT, RoBERTa, BART or T5")
    try:
        kept = {key: value for key, value in given.items() if key != "auto_map"}  # it names code
        return transformers.CONFIG_MAPPING[model_type].from_dict(kept)
    except Exception as error:  # its validators raise classes of their own
        raise InputError(f"the model's config.json is not valid: {error}", origin.place) from error


def _shape(config: Any) -> dict[str, Any]:
    unusable = config.pad_token_id + 1 if config.model_type.endswith(_OFFSET_TYPES) else 0
    return {
        "model_type": config.model_type,
        "layers": config.num_hidden_layers,
        "hidden_size": config.hidden_size,
        "heads": config.num_attention_heads,
        "max_length": getattr(config, "max_position_embeddings", _RELATIVE_LENGTH) - unusable,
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
