"""Writing a model as a Hugging Face folder."""

import json
from typing import Any

import torch
from safetensors.torch import save
from tokenizers import Tokenizer, processors
from torch import Tensor

from danlu.formats import model as model_format
from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.pipeline import MODULE_WEIGHTS, WeightedLayerPooling, read_pipeline
from danlu.formats.tokenizer import Vocabulary
from danlu.workspace import Store
from ray_train.hf.config import write_config
from ray_train.hf.names import published_views, unpublished_views
from ray_train.job import TrainingJob
from ray_train.models.model import Model
from ray_train.objectives import Objective


def export_model(model: Model, objective: Objective[Any], job: TrainingJob, folder: Store) -> None:
    _write_tokenizer(job, folder)
    config, weights = (
        write_config(job.shape, job.text.vocabulary, job.dropout),
        published_views(model),
    )
    if "cls.seq_relationship.weight" in weights:
        config["architectures"] = ["BertForPreTraining"]
    if job.shape.decoder_layers:
        config["decoder_start_token_id"] = objective.decoder_start_id
        weights["final_logits_bias"] = torch.zeros(1, job.shape.vocab_size)
    if job.pretrained:
        config |= _inherit_pipeline(Store(job.pretrained.url) / model_format.FOLDER, folder)
    folder.write_json("config.json", config)
    folder.write("model.safetensors", _encode(weights))
    if heads := unpublished_views(model):
        folder.write(model_format.HEADS_FILE, _encode(heads))


def _inherit_pipeline(start: Store, folder: Store) -> dict[str, Any]:
    """An embedder stays one. Returns what its modules need of the model's config."""
    if not (pipeline := read_pipeline(start)):
        return {}
    pipeline.write(folder)
    for path, module in pipeline.modules.items():
        if module.has_weights:
            folder.write(f"{path}/{MODULE_WEIGHTS}", start.read(f"{path}/{MODULE_WEIGHTS}"))
    mixes_layers = any(isinstance(each, WeightedLayerPooling) for each in pipeline.modules.values())
    return {"output_hidden_states": True} if mixes_layers else {}


def _encode(views: dict[str, Tensor]) -> bytes:
    return save({name: view.to("cpu", copy=True) for name, view in views.items()}, {"format": "pt"})


def _write_tokenizer(job: TrainingJob, folder: Store) -> None:
    tokenizer = Store(job.tokenizer.url)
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
