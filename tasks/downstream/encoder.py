"""What the recipe's sentence encoder is made from: for its own stage, and for tasks to score."""

import random
from contextlib import suppress

from danlu.datasets.examples import subsample
from danlu.datasets.similarity import Pairs, read_pairs, similarity_files
from danlu.datasets.texts import CalibrationTexts, fitting_sentences, sample_corpus, sample_of
from danlu.errors import InputError
from danlu.formats.model import CONFIG, FOLDER, Description
from danlu.formats.pipeline import read_pipeline
from danlu.recipe.embeddings import Embeddings
from danlu.storage import Artifact
from danlu.storage.sources import ChecksumMemo
from tasks.core.stage import Sources

_FEWEST_SENTENCES = 50
_MOST_HELD_OUT = 1_000
_MOST_PAIRS = 1_500  # STS-B's dev set, which the paper measures
_PLACE = "embeddings.fit_on"


class EncoderInputs:
    """The encoder's description and sentences. Making one reads the files, or refuses them."""

    def __init__(self, keys: Embeddings, sources: Sources, pairs: Pairs | None = None) -> None:
        self._keys = keys
        files = {key: {file.name: file.location for file in sources[key]} for key in sources}
        self._sentences: list[str] = []
        self._pairs = _scored_pairs(pairs) if pairs else []
        if "fit_on" in files:
            self._sentences = fitting_sentences(files["fit_on"], keys.text_field)
            _require_enough(self._sentences, keys.fit_on)
            with suppress(InputError):  # they need not be pairs, nor have scores
                self._pairs = self._pairs or _scored_pairs(read_pairs(files["fit_on"]))

    def description(self, model: Artifact) -> Description:
        keys = self._keys
        pooling = keys.pooling or ("own" if read_pipeline(model.store / FOLDER) else "first-last")
        chosen = keys.model_dump(include=set(Description.model_fields)) | {"pooling": pooling}
        return Description(**chosen | ({} if keys.calibration == "flow" else {"flow": None}))

    def texts(
        self, corpus: Artifact | None, model: Artifact, seed: int
    ) -> tuple[CalibrationTexts, str]:
        """Also says, in words, where they come from."""
        keys = self._keys
        if corpus and keys.fit_on == "corpus":
            origin, sample = str(corpus.ref), sample_corpus(corpus.store, keys.max_sentences, seed)
        else:
            origin = keys.fit_on.rpartition("/")[2]
            sample = sample_of(self._sentences, keys.max_sentences, seed)
        _require_enough(sample.sentences, origin)
        distinct = [*dict.fromkeys(sample.sentences)]
        held_out = random.Random(seed).sample(distinct, min(len(distinct) // 10, _MOST_HELD_OUT))
        if keys.calibration == "whitening":
            _require_full_rank(len(distinct) - len(held_out), keys, model)
        unseen = set(held_out)
        fitting = [sentence for sentence in sample.sentences if sentence not in unseen]
        texts = CalibrationTexts(sentences=fitting, held_out=held_out, pairs=self._pairs)
        return texts, f"{origin}: {sample.described()}, less {len(held_out):,} held out"


def fitting_sources(keys: Embeddings, memo: ChecksumMemo) -> Sources:
    if keys.fit_on == "corpus":
        return {}
    return {"fit_on": memo.source_files(keys.fit_on, _PLACE, similarity_files)}


def _scored_pairs(pairs: Pairs) -> list[tuple[str, str, float]]:
    examples = subsample(pairs.splits[pairs.first_split("dev", "test")], _MOST_PAIRS)
    return [(each.text, each.pair or "", each.target) for each in examples]


def _require_enough(sentences: list[str], origin: str) -> None:
    if (count := len(set(sentences))) < _FEWEST_SENTENCES:
        cause = f"{origin} gives {count} distinct sentences, of the {_FEWEST_SENTENCES} needed"
        raise InputError(cause, _PLACE, "fit on more text; thousands of sentences are best")


def _require_full_rank(count: int, keys: Embeddings, model: Artifact) -> None:
    config = model.store.read_json(CONFIG)
    own = 0 if keys.pooling else read_pipeline(model.store / FOLDER).dimensions
    width = own or config.get("hidden_size") or config.get("dim", 0)
    if count <= (kept := min(keys.whitening_dimensions or width, width)):
        cause = f"{count} distinct sentences cannot whiten {kept} dimensions"
        fix = "fit on more text, lower embeddings.whitening_dimensions, or calibrate by flow"
        raise InputError(cause, _PLACE, fix)
