"""Embeds sentences in parts, side by side on Ray, and writes the vectors in their order."""

import io
import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.formats.embeddings import Description
from danlu.io.store import Store
from ray_train.embeddings.handover import ModelFolder, Order, Texts
from ray_train.launcher import Json
from tasks.engines import Engines

PART_SIZE = 20_000

_Writer = Callable[[IO[bytes], Sequence[str], Iterator[np.ndarray]], None]


@dataclass(frozen=True)
class Vectors:
    path: str
    sentences: int
    dimensions: int
    max_length: int
    cut: int  # sentences that were longer


def check_output(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        fix = f"name a file that ends in {' or '.join(_WRITERS)}"
        raise InputError("vectors cannot be written there", str(path), fix)


def write_vectors(
    model: ModelFolder,
    description: Description,
    prompt: str,
    sentences: Sequence[str],
    path: Path,
    workspace: Store,
    engines: Engines,
) -> Vectors:
    """What is at `path` stays as it is unless all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, gpu = workspace / f"work/vectors/{uuid.uuid4().hex}", bool(engines.compute.accelerator)
    orders = []
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".danlu-") as private:
            for start in range(0, len(sentences), PART_SIZE):
                folder = scratch.locate(str(start))
                orders.append(
                    Order(
                        model=model, description=description, gpu=gpu, scratch=folder, prompt=prompt
                    )
                )
                orders[-1].write_texts(Texts(sentences=[*sentences[start : start + PART_SIZE]]))
            results = _embed(orders, len(sentences), engines)
            with (draft := Path(private, path.name)).open("wb") as stream:
                _WRITERS[path.suffix.lower()](stream, sentences, map(_read_part, orders))
            draft.replace(path)
    finally:
        scratch.remove()
    cut, first = sum(result["cut"] for result in results), results[0]
    return Vectors(str(path), len(sentences), first["dimensions"], first["max_length"], cut)


def _embed(orders: list[Order], total: int, engines: Engines) -> list[Json]:
    done = [0.0] * len(orders)
    with progress.track("Embedding sentences", total) as bar:

        def relay(part: int, event: Json) -> None:
            done[part] = event["done"] * min(PART_SIZE, total - part * PART_SIZE)
            bar.update(sum(done))

        payloads = [order.model_dump(mode="json") for order in orders]
        results = engines.ray.map("ray_train.embeddings.jobs:embed_part", payloads, relay)
        bar.update(total)
    return results


def _read_part(order: Order) -> np.ndarray:
    vectors: np.ndarray = np.load(io.BytesIO(Store(order.scratch).read(order.VECTORS)))
    if not np.isfinite(vectors).all():
        cause = "the encoder's calibration gives vectors that are not finite"
        raise DanluError(cause, order.model.url, "fit it again, on text more like this")
    return vectors


def _write_array(stream: IO[bytes], sentences: Sequence[str], parts: Iterator[np.ndarray]) -> None:
    first = next(parts)
    shape = (len(sentences), first.shape[1])
    header = {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    for part in chain([first], parts):
        stream.write(part.tobytes())


def _write_lines(stream: IO[bytes], sentences: Sequence[str], parts: Iterator[np.ndarray]) -> None:
    for sentence, vector in zip(sentences, chain.from_iterable(parts), strict=True):
        # NumPy writes the fewest digits that give the same 32 bits back.
        numbers = ", ".join(vector.astype(str))
        stream.write(f'{{"text": {json.dumps(sentence)}, "vector": [{numbers}]}}\n'.encode())


_WRITERS: dict[str, _Writer] = {".npy": _write_array, ".jsonl": _write_lines}
