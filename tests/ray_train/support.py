"""Small tokenizers, tokens and training jobs, made without the stages that usually make them."""

import itertools
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from tokenizers import AddedToken, Tokenizer, models, pre_tokenizers, processors

from danlu.formats import tokenizer as tokenizer_format
from danlu.formats import tokens as tokens_format
from danlu.formats.tokenizer import Vocabulary
from danlu.formats.tokens import TokenArrays, TokenShard
from danlu.recipe.methods import AdamW
from danlu.recipe.pretrain import Execution, Pretrain
from danlu.storage import Registry
from ray_train.architectures.shape import Rotary
from ray_train.data.batch import Passage
from ray_train.data.packing import Packer
from ray_train.data.shards import Text, TrainingText, index_shard, list_shards
from ray_train.data.stream import describe_validation
from ray_train.methods import METHODS
from ray_train.pretrain.job import Folder, Notice, Optimisation, TrainingJob
from tests.support import accepted_artifact, prose

WORDS = sorted({*f"{prose(0, 'sea', 200)} {prose(0, 'farm', 200)}".replace(".", " .").split()})
TOKENS = ["<s>", "<pad>", "</s>", "<unk>", *WORDS, "<mask>"]
IDS = {token: number for number, token in enumerate(TOKENS)}
VOCABULARY = Vocabulary(len(TOKENS), 0, 1, 2, 3, IDS["<mask>"], [0, 1, 2, 3, IDS["<mask>"]])


def documents(count, topic="sea", first=0, sentences=12):
    """Each a list of sentences, each a list of ids."""
    texts = (prose(first + number, topic, sentences) for number in range(count))
    return [
        [[IDS[word] for word in f"{sentence} .".split()] for sentence in text.split(".")[:-1]]
        for text in texts
    ]


def arrays_of(documents, starts_word=lambda ids: np.ones(len(ids), bool)):
    sentences = [sentence for document in documents for sentence in document]
    ids = np.array(list(itertools.chain(*sentences)), np.uint16)
    return TokenArrays(
        ids=ids,
        document_starts=np.cumsum([0] + [sum(map(len, document)) for document in documents]),
        sentence_starts=np.cumsum([0, *map(len, sentences)]),
        word_start_bits=np.packbits(starts_word(ids)),
    )


def tokens_of(workspace, shards, vocabulary=VOCABULARY):
    """An accepted tokens artifact from `[(source, split, documents)]`."""
    index, files = [], {}
    for number, (source, split, content) in enumerate(shards):
        arrays, path = arrays_of(content), f"shards/{number}.safetensors"
        sentences = len(arrays.sentence_starts) - 1
        index.append(TokenShard(path, source, split, len(content), sentences, len(arrays.ids)))
        files[path] = arrays.encode()

    def write(store):
        for path, data in files.items():
            store.write(path, data)
        store.write_json(tokens_format.INDEX, [asdict(shard) for shard in index])
        store.write_json(tokenizer_format.SUMMARY, asdict(vocabulary))

    metrics = {
        f"{split}_tokens": sum(shard.tokens for shard in index if shard.split == split)
        for split in ("train", "holdout")
    }
    return accepted_artifact(workspace, "tokens", write, metrics)


def tokenizer_of(workspace, vocabulary=VOCABULARY):
    tokenizer = Tokenizer(models.WordLevel(IDS, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([AddedToken(TOKENS[n]) for n in vocabulary.special_ids])
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    roles = {"cls": "<s>", "pad": "<pad>", "sep": "</s>", "unk": "<unk>", "mask": "<mask>"}
    config = {f"{role}_token": token for role, token in roles.items()}

    def write(store):
        store.write(tokenizer_format.TOKENIZER, tokenizer.to_str().encode())
        store.write_json(
            tokenizer_format.CONFIG, config | {"tokenizer_class": "PreTrainedTokenizerFast"}
        )
        store.write_json(tokenizer_format.SUMMARY, asdict(vocabulary))

    return accepted_artifact(workspace, "tokenizer", write)


def inputs_of(workspace, train=150, holdout=30):
    shards = [
        ("text", "train", documents(train)),
        ("text", "holdout", documents(holdout, first=-99)),
    ]
    return {"tokenizer": tokenizer_of(workspace), "tokens": tokens_of(workspace, shards)}


def training_text(tokens, length=32, packing="full-sentences", shares=None, seed=1):
    text = Text(
        url=tokens.store.url,
        shards=list_shards(tokens, "train"),
        vocabulary=tokenizer_format.read_vocabulary(tokens.store),
        packing=packing,
        sequence_length=length,
        seed=seed,
    )
    store = tokens.store / "packing"
    indexes = [index_shard(text, shard, store) for shard in text.shards]
    return TrainingText(**dict(text), index_url=store.url, indexes=indexes, shares=shares)


def small_shape(method="roberta", reads_pairs=False, **changes):
    switches = Pretrain(method=method, packing="segment-pair" if reads_pairs else None).switches
    shape = METHODS[method].new_shape(switches, "small", VOCABULARY.size, 32)
    sizes = {"layers": 2, "hidden_size": 32, "heads": 2, "feed_forward_size": 64}
    if shape.rotary:  # so that a sequence of 32 takes several windows
        sizes["rotary"] = Rotary(reach=4)
    return shape.model_copy(update=sizes | changes)


def objective_of(method="roberta", length=32, vocabulary=VOCABULARY, **keys):
    """With the switches that a recipe of these keys would give it."""
    switches = Pretrain(method=method, **keys).switches
    return METHODS[method](Packer(switches.packing, length, vocabulary), switches)


def passage_of(ids, vocabulary=VOCABULARY):
    return Passage.of(arrays_of([[ids]]), [(0, len(ids))], vocabulary)


def examples_from(objective, arrays, count, seed=0):
    """Pairs of a passage and its example, going round the shard as often as it takes."""
    random, starts = np.random.default_rng(seed), objective.packer.cut(arrays).tolist()
    stretches = itertools.islice(itertools.cycle(itertools.pairwise(starts)), count)
    passages = [objective.packer.read(arrays, *each, random) for each in stretches]
    return [(passage, objective.example(passage, random)) for passage in passages]


def with_random_weights(model, spread=0.3):
    """No weight is left at zero or one."""
    import torch

    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data.normal_(0, spread)
    return model


def optimisation(**changes):
    run = {"steps": 12, "warmup_steps": 2, "batch_size": 6, "learning_rate": 3e-3}
    return Optimisation(**{"adamw": AdamW()} | run | changes)


def job_in(location, dropout=0.1, method="roberta", gpu=False, **changes):
    """A run of a few steps. A change names a field of its optimisation or its execution."""
    workspace = Registry(location)
    inputs = inputs_of(workspace, train=20, holdout=4)
    execution = {key: changes.pop(key) for key in Execution.model_fields.keys() & changes.keys()}
    objective = objective_of(method)
    packing = objective.packer.packing
    return TrainingJob(
        method=method,
        switches=objective.switches,
        shape=small_shape(method),
        dropout=dropout,
        optimisation=optimisation(**changes),
        execution=Execution(**{"compile": False} | execution),
        gpu=gpu,
        text=training_text(inputs["tokens"], packing=packing),
        validation=describe_validation(inputs["tokens"], 32, 1, 400, packing),
        tokenizer=Folder(
            url=inputs["tokenizer"].store.url, files=inputs["tokenizer"].manifest.files
        ),
        work_url=workspace.store.locate("work"),
        output_url=workspace.store.locate("output"),
    )


class InterruptionError(Exception):
    pass


def train(job, stop_after=None):
    """Returns the training and what it said."""
    from ray_train.pretrain.trainer import Trainer

    events = []
    training = Trainer(job, events.append)
    update = training.learner.update

    def until_stopped(step, *arguments):
        if step == stop_after:
            raise InterruptionError
        return update(step, *arguments)

    training.learner.update = until_stopped
    training.run()
    return training, [event.message for event in events if isinstance(event, Notice)]


def interrupt(job, after):
    with pytest.raises(InterruptionError):
        train(job, after)
    return Path(job.work_url, "checkpoints")


def losses(training):
    return [row["loss"] for row in training.state.history if "loss" in row]


def read_events(folder):
    """TensorBoard's events in a store, in the order in which it reads them."""
    from tensorboardX.proto.event_pb2 import Event

    for name in folder.walk():
        assert "tfevents" in name
        records = folder.read(name)
        while records:
            size = int.from_bytes(records[:8], "little")
            yield Event.FromString(records[12 : 12 + size])
            records = records[16 + size :]


def read_scalars(folder):
    """Pairs of step and value, by tag."""
    scalars = {}
    for event in read_events(folder):
        for value in event.summary.value:
            scalars.setdefault(value.tag, []).append((event.step, value.simple_value))
    return scalars


def random_checkpoint(folder, model_type, spread=0.2, **changes):
    """Saves a small Transformers model in which no weight is left at zero or one."""
    import torch
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 48, "max_position_embeddings": 34, "vocab_size": VOCABULARY.size}
    if model_type == "bart":
        sizes |= {"encoder_ffn_dim": 48, "decoder_ffn_dim": 48, "decoder_attention_heads": 2}
        sizes |= {"decoder_layers": 3}
    if model_type == "modernbert":
        sizes |= {"num_hidden_layers": 4, "local_attention": 8, "pad_token_id": 1}
    config = transformers.AutoConfig.for_model(model_type, **sizes | changes)
    torch.manual_seed(0)
    model = transformers.AutoModelForMaskedLM.from_config(config)
    for parameter in model.parameters():
        parameter.data += spread * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model


def pretrained_of(workspace, model_type, lacking=None):
    from safetensors.torch import load_file, save_file

    def write(store):
        random_checkpoint(store.locate("hf"), model_type)
        file = store.locate("hf/model.safetensors")
        save_file({name: each for name, each in load_file(file).items() if name != lacking}, file)

    return accepted_artifact(workspace, "pretrained", write)
