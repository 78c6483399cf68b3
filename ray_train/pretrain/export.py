"""A trained model as a Hugging Face folder, and the check that Transformers reads it the same."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, load_file, save
from tokenizers import Tokenizer, processors
from torch import Tensor

from danlu.formats import model as model_format
from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.pipeline import MODULE_WEIGHTS, WeightedLayerPooling, read_pipeline
from danlu.formats.tokenizer import Vocabulary
from danlu.io.store import Store
from danlu.storage.node_cache import local_file
from ray_train.architectures import architecture_of
from ray_train.architectures.base import Architecture
from ray_train.architectures.layers.models import Model
from ray_train.architectures.weights import published, unpublished_views
from ray_train.data.batch import IGNORED, Batch, Example, Ids
from ray_train.methods import AnyMethod
from ray_train.pretrain.job import ExportReport, Folder, TrainingJob

_REFERENCE = "reference.safetensors"


def export_model(model: Model, method: AnyMethod, job: TrainingJob, folder: Store) -> None:
    _write_tokenizer(job, folder)
    architecture, (class_name, weights) = architecture_of(job.shape), published(model)
    # An embedder is trained with none, but whoever fine-tunes it wants some.
    dropout = job.dropout or architecture.usual_dropout * method.makes_embedder
    config = architecture.config(job.text.vocabulary, dropout) | method.export_config()
    config["architectures"] = [class_name]
    if job.pretrained:
        config |= _inherit_pipeline(job.pretrained.store / model_format.FOLDER, folder)
    if method.makes_embedder:
        job.pipeline().write(folder)
        if job.pretrained and not job.shape.stock:
            weights |= _pooler_of(job.pretrained, architecture)
    weights |= {name: torch.zeros(size) for name, size in architecture.zero_tensors.items()}
    folder.write_json("config.json", config)
    folder.write("model.safetensors", _encode(weights))
    if heads := unpublished_views(model):
        folder.write(model_format.HEADS_FILE, _encode(heads))


def _inherit_pipeline(start: Store, folder: Store) -> dict[str, bool]:
    """An embedder stays one. Returns what its modules need of the model's config."""
    if not (pipeline := read_pipeline(start)):
        return {}
    pipeline.write(folder)
    for path, module in pipeline.modules.items():
        if module.has_weights:
            folder.write(f"{path}/{MODULE_WEIGHTS}", start.read(f"{path}/{MODULE_WEIGHTS}"))
    mixes_layers = any(isinstance(each, WeightedLayerPooling) for each in pipeline.modules.values())
    return {"output_hidden_states": True} if mixes_layers else {}


def _pooler_of(start: Folder, architecture: Architecture) -> dict[str, Tensor]:
    """No embedder uses it, but Transformers looks for it, and a classifier's head starts there."""
    path = model_format.WEIGHTS
    with safe_open(local_file(start.store, path, start.files[path]), "pt") as file:
        names = {architecture.canonical_name(name): name for name in file.keys()}  # noqa: SIM118
        return {
            new: file.get_tensor(old).float()
            for new, old in names.items()
            if new.startswith("pooler.")
        }


def _encode(views: dict[str, Tensor]) -> bytes:
    return save({name: view.to("cpu", copy=True) for name, view in views.items()}, {"format": "pt"})


def _write_tokenizer(job: TrainingJob, folder: Store) -> None:
    tokenizer = job.tokenizer.store
    for path in job.tokenizer.files:
        home, _, name = path.partition("/")
        if home == tokenizer_format.FOLDER:
            folder.write(name, tokenizer.read(path))
    settings = json.loads(folder.read("tokenizer_config.json"))
    settings["model_max_length"] = job.shape.max_length
    if job.shape.token_types > 1 and job.pretrained is None:
        folder.write(
            "tokenizer.json", _with_segments(folder.read("tokenizer.json"), job.text.vocabulary)
        )
        # The plain class keeps that template, where RoBERTa's would put its own back.
        settings["tokenizer_class"] = "PreTrainedTokenizerFast"
        settings["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    folder.write_json("tokenizer_config.json", settings)


def _with_segments(file: bytes, vocabulary: Vocabulary) -> bytes:
    """A tokenizer trained here, made to lay out a pair as BERT's pretraining does."""
    tokenizer = Tokenizer.from_buffer(file)
    specials = [(tokenizer.id_to_token(n), n) for n in (vocabulary.start_id, vocabulary.end_id)]
    (start, _), (end, _) = specials
    single = f"{start} $A {end}"
    template = processors.TemplateProcessing(single, f"{single} $B:1 {end}:1", specials)
    trimming = processors.ByteLevel(add_prefix_space=False, trim_offsets=True)
    tokenizer.post_processor = processors.Sequence([trimming, template])
    return str(tokenizer.to_str()).encode()


@torch.no_grad()
def write_reference(model: Model, examples: list[Example], job: TrainingJob) -> None:
    """Keeps the logits that the export must give, on the longest example and a padded half."""
    ids = max((example.ids for example in examples), key=len)[: job.shape.max_length]
    batch = Batch.of([_with_spread_targets(each, model) for each in (ids, ids[: len(ids) // 2])])
    logits = model.eval().logits(batch)
    padded = batch.padded(job.text.vocabulary.pad_id)
    tensors = {name: torch.from_numpy(array) for name, array in padded.items()}
    Store(job.work_url).write(_REFERENCE, save(tensors | {"logits": logits.cpu()}))


def _with_spread_targets(ids: Ids, model: Model) -> Example:
    places = np.arange(len(ids))
    labels = np.where(places % max(1, len(ids) // 16) == 0, ids, IGNORED)
    if model.shape.decoder_layers:
        return Example.for_decoder(ids, Example(np.roll(ids, 1), labels))
    segments = 2 * places // len(ids) if model.shape.token_types > 1 else None
    return Example(ids, labels, segments=segments)


def read_reference(work: Store) -> dict[str, Tensor]:
    return load(work.read(_REFERENCE))


def measure_export(output: Store, work: Store) -> ExportReport:
    export, reference = output / model_format.FOLDER, read_reference(work)
    with tempfile.TemporaryDirectory() as private:
        folder = Path(export.url if export.is_local else private)
        if not export.is_local:
            for name in export.walk():
                export.download(name, folder / name)
        problems, difference = _reload(folder, reference)
        return ExportReport(
            non_finite=_count_non_finite(folder), problems=problems, logit_difference=difference
        )


def _count_non_finite(folder: Path) -> dict[str, int]:
    try:
        return {
            name: int((~tensor.isfinite()).sum())
            for file in sorted(folder.glob("*.safetensors"))
            for name, tensor in load_file(file).items()
        }
    except (OSError, SafetensorError):
        return {}  # an empty table fails its checks


@torch.no_grad()
def _reload(folder: Path, reference: dict[str, Tensor]) -> tuple[list[str], float | None]:
    """What Transformers finds wrong with the export, and how far off its logits are."""
    import transformers

    labels, expected = reference.pop("labels"), reference.pop("logits")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        [name] = transformers.AutoConfig.from_pretrained(folder).architectures
        model, report = getattr(transformers, name).from_pretrained(
            folder, output_loading_info=True
        )
        logits = model(**reference)[0]
    except Exception as error:  # whatever Transformers raises, it is the gate that refuses
        return [f"{error!r}"], None
    report["missing_keys"] = [n for n in report["missing_keys"] if not n.startswith("pooler.")]
    problems = [f"{kind}: {name}" for kind, names in report.items() for name in sorted(names)]
    if tokenizer.mask_token_id is None or len(tokenizer) > model.config.vocab_size:
        problems.append("the tokenizer has no mask token, or more tokens than the model")
    return problems, float((logits[labels != IGNORED] - expected).abs().max())
