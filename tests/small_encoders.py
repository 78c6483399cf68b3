"""Small encoders with random weights, and sentences for them."""

import tempfile
from pathlib import Path

from danlu.formats.model import FOLDER
from tests.support import accepted_artifact, prose, wordpiece

WIDTH = 24
CHINESE = ["一个女孩正在梳头。", "一群男人在海滩上踢足球。"]


def sentences(count, start=0):
    """Of several lengths, and on two topics."""
    return [prose(n, ("sea", "farm")[n % 2], 1 + n % 3) for n in range(start, start + count)]


def scored_pairs(count, start=0):
    """The more of its words the second sentence keeps, the higher the score."""
    pairs = []
    for n in range(start, start + count):
        first, other, kept = prose(n, "sea", 1).split(), prose(n, "farm", 1).split(), n % 6
        second = first[: kept + 2] + other[kept + 2 :]
        pairs.append((" ".join(first), " ".join(second), float(kept)))
    return pairs


def write_pairs(path, pairs):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{first},{second},{score}\n" for first, second, score in pairs))
    return path


def save_encoder(folder, model_type="bert"):
    import torch
    import transformers

    vocabulary = wordpiece([*sentences(40), *CHINESE], 300).get_vocab()
    tokenizer = transformers.BertTokenizer(vocabulary)
    config = transformers.AutoConfig.for_model(
        model_type,
        vocab_size=len(vocabulary),
        hidden_size=WIDTH,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=48,
        pad_token_id=tokenizer.pad_token_id,
        initializer_range=0.15,  # or every layer would pass its input on almost unchanged
    )
    torch.manual_seed(0)
    transformers.AutoModelForMaskedLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def encoder_artifact(workspace, model_type="bert"):
    with tempfile.TemporaryDirectory() as scratch:
        folder = save_encoder(Path(scratch), model_type)
        return accepted_artifact(workspace, "model", lambda to: to.upload_folder(folder, FOLDER))


def save_embedder(folder, *modules, model_type="bert", **keys):
    """As the installed sentence-transformers saves one. By default it has every feature."""
    import torch
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules as stock

    with tempfile.TemporaryDirectory() as scratch:
        first = stock.Transformer(str(save_encoder(Path(scratch), model_type)), max_seq_length=20)
        torch.manual_seed(0)
        modules = modules or (
            stock.Pooling(WIDTH, ("max", "cls"), include_prompt=False),
            stock.Dense(2 * WIDTH, 16),
            stock.Normalize(),
        )
        prompts = {"prompts": {"query": "ship: ", "passage": "the barn "}}
        keys = prompts | {"default_prompt_name": "passage"} | keys
        SentenceTransformer(modules=[first, *modules], device="cpu", **keys).save(
            str(folder), create_model_card=False
        )
    return folder
