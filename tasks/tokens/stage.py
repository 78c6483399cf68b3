"""The tokens stage: one shard of tokens for each shard of the corpus."""

from dataclasses import asdict
from functools import partial

from danlu.errors import InputError
from danlu.formats import tokenizer as tokenizer_format
from danlu.recipe import Recipe
from danlu.recipe.tokenizer import SUPPLIED
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from data_quality.checks import Check
from data_quality.measurements import MAX_EXAMPLES, Measurements
from data_quality.suites.tokenizer import SAME_IDS, tokens_checks
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage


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

    def build(self, job: Job) -> Built:
        from danlu.formats.corpus import corpus_shards
        from danlu.formats.tokens import INDEX
        from tasks.tokens.shards import tokenize_shard

        corpus, tokenizer = job.inputs["corpus"].store, job.inputs["tokenizer"].store
        tokenize = partial(
            tokenize_shard, corpus, tokenizer, job.output, self.recipe.tokenizer.spans, self.share
        )
        written = job.engines.map("Tokenizing", tokenize, corpus_shards(corpus))
        shards = [shard for shard, _, _ in written]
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
            counts = [found for shard, _, found in written if shard.split == "train"]
            metrics |= {kind: sum(found[kind] for found in counts) for kind in counts[0]}
        return Built(metrics, {shard.path: checksum for shard, checksum, _ in written})

    def measure(self, job: Job, built: Built) -> Measurements:
        from danlu.formats.corpus import corpus_shards
        from tasks.tokens.shards import inspect_shard

        corpus, tokenizer = job.inputs["corpus"].store, job.inputs["tokenizer"].store
        inspect = partial(inspect_shard, corpus, tokenizer, job.output, self.share)
        results = job.engines.map("Checking the tokens", inspect, corpus_shards(corpus))
        changed = [document for _, documents in results for document in documents]
        return Measurements(
            tables={"shards": [row for row, _ in results]},
            examples={SAME_IDS: changed[:MAX_EXAMPLES]},
        )

    def checks(self) -> list[Check]:
        return tokens_checks(self.recipe.gates.tokens)
