"""Held-out text that a model has not met, in its own training or in that of its ancestors.

A corpus keeps its holdout apart from its own training text. But a model may be continued from one
whose corpus was split otherwise: before `corpus.holdout` changed, or under another name.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial, reduce
from operator import or_

import numpy as np

from danlu.formats import tokenizer as tokenizer_format
from danlu.formats.corpus import CorpusShard, Split, chunk_of_path, corpus_shards
from danlu.formats.tokens import INDEX, TokenArrays, token_shards
from danlu.storage import Artifact, digest_of
from danlu.upkeep.purge.shards import without_documents
from danlu.workspace import Workspace
from tasks.core.models import corpora_behind
from tasks.core.stage import Job
from tasks.overlap.exposure import Exposure, Past, rows_behind
from tasks.overlap.leaks import LeakSearch, TextPart

SeenRows = dict[str, list[int]]  # rows, by the path of their held-out shard

_VERSION = 1


@dataclass(frozen=True)
class Holdout:
    """The tokens, and the split of them, on which a loss is measured."""

    tokens: Artifact
    split: Split  # `train` if no unseen text is left
    left_out: int  # documents


def unseen_holdout(
    workspace: Workspace, tokens: Artifact, start: Artifact | None, job: Job
) -> Holdout:
    """Returns the holdout for a model that trains on these tokens, having begun as `start`.

    If documents must be left out, it makes a stand-in for the tokens that lasts as long as the job.
    """
    whole = Holdout(tokens, "holdout" if tokens.metrics["holdout_tokens"] else "train", 0)
    earlier = corpora_behind(workspace, start) if start else []
    if not earlier or tokens.ref.kind == "mix":  # which has left out what was seen
        return whole
    corpus = workspace.get(tokens.manifest.inputs["corpus"].ref)
    seen = find_seen(workspace, corpus, earlier, job)
    if not (left_out := sum(map(len, seen.values()))):
        return whole
    store, shards, files = job.work / "unseen", [], {}
    for texts, shard in zip(corpus_shards(corpus.store), token_shards(tokens.store), strict=True):
        if shard.split == "holdout":
            data = without_documents(seen[texts.path], tokens.store.read(shard.path))
            files[shard.path] = store.write(shard.path, data)
            shards.append(replace(shard, tokens=len(TokenArrays.decode(data).ids)))
    if not any(shard.tokens for shard in shards):
        return Holdout(tokens, "train", left_out)
    store.write_json(INDEX, [asdict(shard) for shard in shards])
    store.write(tokenizer_format.SUMMARY, tokens.store.read(tokenizer_format.SUMMARY))
    manifest = tokens.manifest.model_copy(update={"files": files})
    return Holdout(replace(tokens, store=store, manifest=manifest), "holdout", left_out)


def find_seen(
    workspace: Workspace,
    corpus: Artifact,
    earlier: Iterable[Artifact],
    job: Job,
    exposure: Exposure | None = None,
) -> SeenRows:
    """Finds the held-out documents seen by a model that trained on all these corpora.

    Ledgers tell of whole documents, edited or not, even if `gc` has taken the text. `exposure`
    is to those corpora, if the caller has it.
    """
    others = {each.manifest.content: each for each in earlier}
    others.pop(corpus.manifest.content, None)
    held = [shard for shard in corpus_shards(corpus.store) if shard.split == "holdout"]
    if not others or not held:
        return {}
    cache = workspace.store / "cache/spoilt"
    path = f"{digest_of(_VERSION, corpus.manifest.content, sorted(others))}.json"
    if not cache.exists(path):
        exposure = exposure or Exposure.of(corpus, list(others.values()), job)
        trained = job.executor().map_light(
            "Finding what was trained on", partial(_trained, exposure), held
        )
        flags = _with_leaks(np.concatenate(trained), held, [corpus, *others.values()], job)
        ends = np.cumsum([shard.documents for shard in held])
        rows = (np.flatnonzero(own).tolist() for own in np.split(flags, ends[:-1]))
        cache.write_json(path, dict(zip((shard.path for shard in held), rows, strict=True)))
    return dict(cache.read_json(path))


def _trained(exposure: Exposure, shard: CorpusShard) -> np.ndarray:
    pasts = rows_behind(exposure.ledger(chunk_of_path(shard.path)), shard)["past"]
    return np.asarray(pasts.to_numpy() == Past.TRAINED)


def _with_leaks(
    trained: np.ndarray, held: list[CorpusShard], corpora: list[Artifact], job: Job
) -> np.ndarray:
    """Also flags the documents, held out by the first corpus, whose passages were trained on."""
    shards = [  # by checksum, so that one which several versions have is searched once
        {
            each.manifest.files[shard.path].sha256: TextPart.of(each.stored(shard.path))
            for shard in corpus_shards(each.store)
            if shard.split == "train" and shard.path in each.manifest.files
        }
        for each in corpora
    ]
    parts, executor = reduce(or_, shards), job.executor()
    numbers = {checksum: number for number, checksum in enumerate(parts)}
    held_out = [TextPart.of(corpora[0].stored(shard.path)) for shard in held]
    shards = [own for own in shards if own]  # `gc` may have taken them
    apart = {checksum for checksum in parts if any(checksum not in own for own in shards)}
    search = LeakSearch.run(held_out, list(parts.values()), executor, apart)
    by_corpus = [[numbers[checksum] for checksum in own] for own in shards]
    return search.analyse(partial(_trained_or_leaked, trained, by_corpus), executor)


def _trained_or_leaked(
    trained: np.ndarray, by_corpus: list[list[int]], search: LeakSearch
) -> np.ndarray:
    text = search.held_out()
    sharers = reduce(or_, map(search.sharers, by_corpus), text.as_training(trained))
    return np.asarray(trained | text.leaked(sharers))
