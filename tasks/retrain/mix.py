"""The mix stage: tokens divided into new and old text, for a continued model to blend."""

from collections import Counter
from dataclasses import asdict
from functools import partial

from danlu.formats import tokenizer as tokenizer_format
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.retrain import mix_checks
from tasks.core.stage import Built, Inputs, Job, Settings, Stage


class MixStage(Stage):
    kind = "mix"
    version = 1
    engines = ("dask",)
    payload = ("shards", tokenizer_format.SUMMARY)

    @property
    def needs(self) -> tuple[str, ...]:
        return ("corpus", "novelty", "tokens")

    def settings(self, inputs: Inputs) -> Settings:
        # The trainer validates on what it is there to learn. Forgetting is the verdict's business.
        has_new = inputs["novelty"].metrics["new_held_out_documents"]
        return {
            "train": ["new", "old"] if self.recipe.retrain.old_share else ["new"],
            "holdout": ["new" if has_new else "old"],
        }

    def build(self, job: Job) -> Built:
        from danlu.formats.corpus import corpus_shards
        from danlu.formats.tokens import INDEX, token_shards
        from tasks.retrain.new_and_old import divide_shard

        corpus, novelty, tokens = (job.inputs[kind].store for kind in self.needs)
        pairs = list(zip(corpus_shards(corpus), token_shards(tokens), strict=True))
        divide = partial(divide_shard, tokens, novelty, job.settings, job.output)
        divided = job.executor().map_light("Dividing new from old", divide, pairs)
        written = [part for parts in divided for part in parts]
        shards = [shard for shard, _ in written]
        job.output.write_json(INDEX, [asdict(shard) for shard in shards])
        job.output.write(tokenizer_format.SUMMARY, tokens.read(tokenizer_format.SUMMARY))
        sources: Counter[str] = Counter()
        for shard in shards:
            if shard.split == "train" and shard.tokens:
                sources[shard.source] += shard.tokens
        metrics = {
            "train_tokens": sources.total(),
            "holdout_tokens": sum(shard.tokens for shard in shards if shard.split == "holdout"),
            "sources": dict(sources),
        }
        shared = {
            shard.path: job.inputs["tokens"].stored(whole.path)
            for (_, whole), parts in zip(pairs, divided, strict=True)
            for shard, checksum in parts
            if not checksum
        }
        return Built(metrics, {shard.path: file for shard, file in written if file}, shared)

    def measure(self, job: Job, built: Built) -> Measurements:
        from danlu.formats.tokens import token_shards
        from tasks.retrain.new_and_old import inspect_part

        inspect = partial(inspect_part, job.output)
        rows = job.executor().map_light("Checking the mix", inspect, token_shards(job.output))
        return Measurements(tables={"shards": rows})

    def checks(self) -> list[Check]:
        return mix_checks()
