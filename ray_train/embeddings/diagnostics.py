"""The BERT-flow paper's measurements of an embedding space, as `diagnostics.json` has them."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import TypedDict

import torch
from rapidfuzz.distance import Levenshtein
from torch import Tensor
from torch.nn.functional import normalize

from danlu.datasets.metrics import cosines, spearman
from danlu.datasets.texts import CalibrationTexts
from danlu.text.words import words
from ray_train.embeddings.calibration import Calibrator
from ray_train.embeddings.encoder import Encoder

_RANK_BANDS = (0, 100, 500, 5_000, 10_000)
_NEIGHBOURS = (3, 5, 7)
_MAX_WORDS_A_BAND = 1_000
_COSINE_BINS = 100


class FrequencyBand(TypedDict):
    ranks: list[int]  # the first and the last
    norm: float
    knn: dict[str, float]  # by k


class Anisotropy(TypedDict):
    mean_cosine: float
    effective_dimensions: float
    cosine_histogram: list[float]
    spectrum: list[float]


class LexicalBias(TypedDict):
    distances: list[int]
    similarities: dict[str, list[float]]
    spearman: dict[str, float]


class Diagnostics(TypedDict):
    word_frequency: list[FrequencyBand]
    anisotropy: dict[str, Anisotropy]  # pooled, and calibrated
    edit_distance: LexicalBias | None


def diagnose(
    encoder: Encoder,
    texts: CalibrationTexts,
    held_out: Tensor,
    paired: Tensor,
    calibrator: Calibrator | None,
) -> Diagnostics:
    def stages(vectors: Tensor) -> dict[str, Tensor]:
        return {"pooled": vectors} | ({"calibrated": calibrator(vectors)} if calibrator else {})

    return {
        "word_frequency": frequency_bands(*encoder.word_vectors_by_frequency(texts.sentences)),
        "anisotropy": {name: anisotropy(vectors) for name, vectors in stages(held_out).items()},
        "edit_distance": lexical_bias(texts.pairs, stages(paired)) if texts.pairs else None,
    }


def frequency_bands(embeddings: Tensor, ranked: Sequence[int]) -> list[FrequencyBand]:
    """By frequency rank: the words' mean norm, and mean distance to their k nearest others."""
    bands: list[FrequencyBand] = []
    for start, stop in pairwise(_RANK_BANDS):
        if tokens := list(ranked[start:stop]):
            spaced = tokens[:: math.ceil(len(tokens) / _MAX_WORDS_A_BAND)]
            parts = embeddings[spaced].split(250)
            nearest = torch.cat([_nearest(part, embeddings) for part in parts])
            bands.append(
                {
                    "ranks": [start + 1, start + len(tokens)],
                    "norm": float(embeddings[tokens].norm(dim=1).mean()),
                    "knn": {str(k): float(nearest[:, :k].mean()) for k in _NEIGHBOURS},
                }
            )
    return bands


def _nearest(some: Tensor, everything: Tensor) -> Tensor:
    count = min(max(_NEIGHBOURS) + 1, len(everything))
    return torch.cdist(some, everything).topk(count, largest=False).values[:, 1:]  # not itself


def anisotropy(vectors: Tensor) -> Anisotropy:
    """How far the vectors of distinct sentences are from pointing every way alike.

    Evenly spread in d dimensions, two vectors' squared cosine averages 1/d. Its reciprocal is
    therefore the effective number of dimensions, which a cone and a few strong axes both lower.
    """
    directions = normalize(vectors.double())
    above = torch.triu_indices(len(vectors), len(vectors), 1)
    between = (directions @ directions.T)[above[0], above[1]].clamp(-1, 1)
    energies = torch.linalg.svdvals(directions.nan_to_num()).square()
    return {
        "mean_cosine": float(between.mean()),
        "effective_dimensions": float(1 / between.square().mean()),
        "cosine_histogram": (between.histc(_COSINE_BINS, -1, 1) / len(between)).tolist(),
        "spectrum": (energies / energies.sum()).tolist(),
    }


def lexical_bias(
    pairs: Sequence[tuple[str, str, float]], vectors: Mapping[str, Tensor]
) -> LexicalBias:
    """How closely the gold scores and each kind of cosine follow the edit distance in words."""
    distances = [Levenshtein.distance(words(first), words(second)) for first, second, _ in pairs]
    similarities = {"gold": [score for _, _, score in pairs]}
    similarities |= {name: cosines(each.numpy()) for name, each in vectors.items()}
    return {
        "distances": distances,
        "similarities": similarities,
        "spearman": {name: spearman(values, distances) for name, values in similarities.items()},
    }
