"""The tokens stage: a shard of tokens for each of the corpus, made once for all its versions."""

from dataclasses import asdict
from functools import partial
from itertools import compress, islice

from danlu.errors import InputError
from danlu.formats import tokenizer as tokenizer_format
from danlu.recipe import Recipe
from danlu.recipe.tokenizer import SUPPLIED
from danlu.storage import Artifact
from danlu.storage.sharing import StoredFile
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import MAX_EXAMPLES, Measurements
from data_quality.suites.tokenizer import SAME_IDS, tokens_checks
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage

_DONORS = 10  # the latest versions that are considered
_ENCODING = ("normalizer", "pre_tokenizer", "model", "added_tokens", "post_processor")


class TokensStage(Stage):
    kind = "tokens"
    version = 1
    engines = ("dask",)
    payload = ("shards", tokenizer_format.SUMMARY)

    def __init__(self, recipe: Recipe, workspace: Workspace, share: float = 1) -> None:
        """With a `share` below 1, the rest of the training text is left without tokens."""
        super().__init__(recipe, workspace)
        self.share = share

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "tokenizer")

    def prepare(self, memo: ChecksumMemo) -> Sources:
        self._annotator = annotator = self.recipe.tokenizer.spans
        sources = self.recipe.corpus.sources
        if annotator == SUPPLIED and not any(
            s.entities_field or s.noun_phrases_field for s in sources
        ):
            fix = "set `entities_field` or `noun_phrases_field` on a source"
            raise InputError("no source supplies spans", "tokenizer.spans", fix)
        if annotator and annotator != SUPPLIED:
            from tasks.tokens.spans import pipeline_identity

            self._annotator = pipeline_identity(annotator)
        return {}

    def settings(self, inputs: Inputs) -> Settings:
        spans = {"spans": self._annotator} if self._annotator else {}
        return spans | ({"share_of_text": self.share} if self.share < 1 else {})

    def donor(self, inputs: Inputs) -> Artifact | None:
        """The latest tokens of this name that were made in the same way."""
        for earlier in islice(self.workspace.history(self.kind, self.name), _DONORS):
            made = earlier.manifest
            is_alike = (made.stage_version, made.settings) == (self.version, self.settings(inputs))
            if is_alike and earlier.status == "accepted" and earlier.altered != "collected":
                tokenizer = self.workspace.get(made.inputs["tokenizer"].ref)
                if _encode_alike(tokenizer, inputs["tokenizer"]):
                    return earlier
        return None

    def _shared(self, job: Job) -> dict[str, StoredFile]:
        """Finds the donor's tokens for each shard that its corpus has too."""
        from danlu.formats.corpus import corpus_shards
        from tasks.tokens.shards import tokens_path

        if not (donor := job.donor):
            return {}
        corpus, earlier = (
            job.inputs["corpus"],
            self.workspace.get(donor.manifest.inputs["corpus"].ref),
        )
        known = {
            earlier.manifest.files[shard.path]: donor.stored(tokens_path(shard))
            for shard in corpus_shards(earlier.store)
            if shard.path in earlier.manifest.files and tokens_path(shard) in donor.manifest.files
        }
        found = {
            tokens_path(shard): known[checksum]
            for shard in corpus_shards(corpus.store)
            if (checksum := corpus.manifest.files[shard.path]) in known
        }
        return dict(
            compress(found.items(), job.output.each(StoredFile.seems_whole, found.values()))
        )

    def build(self, job: Job) -> Built:
        from danlu.formats.corpus import corpus_shards
        from danlu.formats.tokens import INDEX
        from tasks.tokens.shards import describe_shard, tokenize_shard, tokens_path

        corpus, tokenizer = job.inputs["corpus"].store, job.inputs["tokenizer"].store
        texts, shared = (
            {tokens_path(each): each for each in corpus_shards(corpus)},
            self._shared(job),
        )
        new = [shard for path, shard in texts.items() if path not in shared]
        tokenize = partial(
            tokenize_shard, corpus, tokenizer, job.output, self.recipe.tokenizer.spans, self.share
        )
        written = dict(
            zip(map(tokens_path, new), job.engines.map("Tokenizing", tokenize, new), strict=True)
        )
        stored = [
            (shard, shared[path].location if path in shared else job.output.locate(path))
            for path, shard in texts.items()
        ]
        described = job.output.each(describe_shard, stored)
        shards = [shard for shard, _ in described]
        job.output.write_json(INDEX, [asdict(shard) for shard in shards])
        job.output.write(tokenizer_format.SUMMARY, tokenizer.read(tokenizer_format.SUMMARY))
        training = [shard for shard in shards if shard.split == "train"]
        metrics = {
            "train_tokens": sum(shard.tokens for shard in training),
            "holdout_tokens": sum(shard.tokens for shard in shards if shard.split == "holdout"),
            "documents": sum(shard.documents for shard in shards),
            "sentences": sum(shard.sentences for shard in shards),
            "sources": {
                source: sum(shard.tokens for shard in training if shard.source == source)
                for source in dict.fromkeys(shard.source for shard in training)
            },
        }
        if self._annotator:
            counts = [found for shard, found in described if shard.split == "train"]
            metrics |= {kind: sum(found[kind] for found in counts) for kind in counts[0]}
        return Built(metrics, written, shared)

    def measure(self, job: Job, built: Built) -> Measurements:
        from danlu.formats.corpus import corpus_shards
        from tasks.tokens.shards import inspect_once, inspect_shard, tokens_path

        corpus, tokenizer, executor = job.inputs["corpus"], job.inputs["tokenizer"], job.executor()
        inspect = partial(inspect_shard, corpus.store, tokenizer.store, job.output, self.share)
        files, made = built.files, (tokenizer.manifest.content, self.share)
        keyed = [
            (
                shard,
                (*made, corpus.manifest.files[shard.path].sha256, files[tokens_path(shard)].sha256),
            )
            for shard in corpus_shards(corpus.store)
        ]
        results = executor.map_light(
            "Checking the tokens", partial(inspect_once, executor.memo, inspect), keyed
        )
        changed = [document for _, documents in results for document in documents]
        return Measurements(
            tables={"shards": [row for row, _ in results]},
            examples={SAME_IDS: changed[:MAX_EXAMPLES]},
        )

    def checks(self) -> list[Check]:
        return tokens_checks(self.recipe.gates.tokens)


def _encode_alike(one: Artifact, other: Artifact) -> bool:
    """A model's tokenizer is written a little otherwise when the model is imported."""
    if one.manifest.content == other.manifest.content:
        return True
    ours, theirs = (each.store.read_json(tokenizer_format.TOKENIZER) for each in (one, other))
    for spec in (ours, theirs):
        spec["model"] = {
            key: value for key, value in spec["model"].items() if value not in ("", None)
        }
    return all(ours[part] == theirs[part] for part in _ENCODING)
