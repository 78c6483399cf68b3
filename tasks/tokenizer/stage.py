"""The tokenizer stage: its settings, and the choice between training and importing."""

from dataclasses import asdict

from danlu import progress
from danlu.errors import InputError
from danlu.formats import tokenizer as tokenizer_format
from danlu.storage import Artifact
from danlu.storage.sources import ChecksumMemo
from data_quality.checks import Check
from data_quality.measurements import Measurements
from data_quality.suites.tokenizer import tokenizer_checks
from tasks.core.stage import Built, Inputs, Job, Settings, Sources, Stage

ROBERTA_VOCAB_SIZE = 50_265
_SMALLEST_DEFAULT_SIZE = 512


class TokenizerStage(Stage):
    kind = "tokenizer"
    version = 1
    engines = ("dask",)
    payload = (f"{tokenizer_format.FOLDER}/", tokenizer_format.SUMMARY)

    @property
    def imports(self) -> bool:
        return self.recipe.pretrain.init_from is not None

    @property
    def needs(self) -> tuple[str, ...]:
        # An imported tokenizer reads the corpus too: its gate asks how well the two fit.
        return ("corpus", "pretrained") if self.imports else ("corpus",)

    def prepare(self, memo: ChecksumMemo) -> Sources:
        if self.recipe.tokenizer.add_words and not self.imports:
            raise InputError(
                "words can only be added to the tokenizer of a starting model",
                "tokenizer.add_words",
                "set pretrain.init_from, or remove the words: a new tokenizer learns its own",
            )
        if self.recipe.tokenizer.level != "byte" and self.imports:
            cause = "the starting model brings its own tokenizer, so none can be trained"
            raise InputError(cause, "tokenizer.level", "remove it, or pretrain.init_from")
        return {}

    def settings(self, inputs: Inputs) -> Settings:
        given = self.recipe.tokenizer
        if self.imports:
            return {"add_words": given.add_words}
        return {
            "level": given.level,
            "vocab_size": given.vocab_size or default_vocab_size(inputs["corpus"].metrics["bytes"]),
            "sample_bytes": given.sample_bytes,
            "weights": self.recipe.corpus.weights,
            "seed": self.recipe.seed,
        }

    def build(self, job: Job) -> Built:
        from tasks.tokenizer import imported, trained

        if self.imports:
            if self.recipe.tokenizer.vocab_size:
                progress.say("The starting model brings its tokenizer; vocab_size does not apply")
            vocabulary, metrics = imported.import_tokenizer(job), dict[str, object]()
        else:
            vocabulary, metrics = trained.train_tokenizer(job)
        job.output.write_json(tokenizer_format.SUMMARY, asdict(vocabulary))
        return Built(
            {"vocab_size": vocabulary.size, "added_tokens": len(vocabulary.added)} | metrics
        )

    def measure(self, job: Job, built: Built) -> Measurements:
        from tasks.tokenizer.sample import measure_fit

        return measure_fit(job)

    def checks(self) -> list[Check]:
        origin = "imported" if self.imports else self.recipe.tokenizer.level
        return tokenizer_checks(self.recipe.gates.tokenizer, origin)


class ContinuedTokenizerStage(TokenizerStage):
    """Keeps the tokenizer of the model that a retrain continues. The drift gate judges its fit."""

    def stand_in(self, inputs: Inputs) -> Artifact | None:
        model = self.workspace.get(str(self.recipe.pretrain.init_from))
        if "tokenizer" not in model.manifest.inputs:
            return None
        own = self.workspace.get(model.manifest.inputs["tokenizer"].ref)
        has_words = set(self.recipe.tokenizer.add_words) <= set(
            own.manifest.settings.get("add_words", [])
        )
        # Tokens that it lists as added would start again from their pieces.
        is_same = has_words and not own.metrics["added_tokens"] and own.ref.name == self.name
        return own if is_same and own.status == "accepted" and not own.altered else None


def default_vocab_size(corpus_bytes: int) -> int:
    """Picks a power of two that grows as distinct words do, with the square root of the text."""
    fitting = max(int(4 * corpus_bytes**0.5), _SMALLEST_DEFAULT_SIZE)
    return ROBERTA_VOCAB_SIZE if fitting >= ROBERTA_VOCAB_SIZE else 1 << (fitting.bit_length() - 1)
