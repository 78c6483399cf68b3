"""Helpers that tests of several stages share. The GPU tests import it with few packages at hand."""

import json
import random
from dataclasses import asdict

from danlu.recipe import parse_recipe
from danlu.storage import Judgement, Manifest, digest_of

TOPICS = {
    "sea": "harbour ship sailor tide anchor wave island storm cargo captain lighthouse net",
    "farm": "barn wheat farmer plough harvest orchard cattle fence meadow tractor seed well",
}
_VERBS = "watches follows passes finds needs carries reaches leaves"


def prose(seed, topic="sea", sentences=12):
    """Distinct English-like text with a grammar that a tiny model can learn."""
    pick, nouns = random.Random(f"{topic}{seed}").choice, TOPICS[topic].split()
    return " ".join(
        f"The {pick(nouns)} {pick(_VERBS.split())} the {pick(nouns)} "
        f"{pick(['with', 'and', 'of', 'near'])} the {pick(nouns)}."
        for _ in range(sentences)
    )


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    return path


def make_recipe(folder, **sections):
    defaults = {"name": "test", "corpus": {"sources": [{"name": "text", "path": "text"}]}}
    return parse_recipe(defaults | sections, folder)


def runner_for(stage_class, recipe):
    from danlu.storage.sources import ChecksumMemo
    from danlu.workspace import Workspace
    from tasks.core.runner import Runner

    workspace = Workspace(recipe.workspace)
    return Runner(stage_class(recipe, workspace), ChecksumMemo(workspace, recipe.name))


def run_stage(stage_class, recipe, engines, **inputs):
    """Builds, commits and gates one stage, as the flow does. Returns its outcome."""
    return runner_for(stage_class, recipe).materialise(inputs, engines)


def failed_checks(artifact):
    return [finding.check for finding in artifact.judgement.failures]


def accepted_artifact(workspace, kind, write, metrics=None):
    """Commits what `write(store)` writes, as an input for the stage under test."""
    workspace.initialise()
    folder = f"data/{kind}/by-hand/{len(workspace.artifacts(kind))}"
    store = workspace.store / folder
    write(store)
    files = {path: store.checksum(path) for path in store.walk()}
    content = digest_of({path: file.sha256 for path, file in files.items()})
    manifest = Manifest(
        kind=kind,
        stage_version=0,
        fingerprint=content,
        content=content,
        folder=folder,
        files=files,
        metrics=metrics or {},
    )
    artifact = workspace.commit(manifest, "test")
    return workspace.record_judgement(artifact, Judgement(key="", findings=[]))


def corpus_of(workspace, shards):
    """An accepted corpus from `{(source, split): texts}`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    from danlu.formats import corpus as corpus_format

    def write(store):
        index = []
        for (source, split), texts in shards.items():
            path, sink = f"documents/{source}-{split}.parquet", pa.BufferOutputStream()
            rows = [
                {"id": f"{source}-{split}-{n}", "text": text, "source": source, "split": split}
                for n, text in enumerate(texts)
            ]
            pq.write_table(pa.Table.from_pylist(rows), sink)
            store.write(path, sink.getvalue().to_pybytes())
            size = sum(len(text.encode()) for text in texts)
            index.append(asdict(corpus_format.CorpusShard(path, source, split, len(texts), size)))
        store.write_json(corpus_format.INDEX, index)

    training = (text for (_, split), texts in shards.items() if split == "train" for text in texts)
    size = sum(len(text.encode()) for text in training)
    return accepted_artifact(workspace, "corpus", write, {"bytes": size})


def wordpiece(texts, size=200):
    """A small tokenizer of BERT's kind."""
    from tokenizers.implementations import BertWordPieceTokenizer

    learner = BertWordPieceTokenizer()
    learner.train_from_iterator(texts, vocab_size=0, show_progress=False)
    # The trainer numbers `##` pieces in hash order and breaks ties by number, so it is told them.
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    fixed = specials + sorted(learner.get_vocab().keys() - set(specials))
    learner = BertWordPieceTokenizer()
    learner.train_from_iterator(texts, size, special_tokens=fixed, show_progress=False)
    return BertWordPieceTokenizer(learner.get_vocab())._tokenizer
