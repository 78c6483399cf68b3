"""Embeds sentences in parts, side by side on Ray, and writes the vectors in their order."""

import io
import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.formats.model import Description
from danlu.io.store import Store
from ray_train.launcher import Emit, Request
from tasks.downstream.jobs import throttled
from tasks.downstream.model import ModelFolder
from tasks.engines import Engines

PART_SIZE = 20_000
_SENTENCES, _VECTORS = "sentences.json", "vectors.npy"  # in the folder of a part

_Writer = Callable[[IO[bytes], Sequence[str], Iterator[np.ndarray]], None]


@dataclass(frozen=True)
class Vectors:
    """What was written."""

    path: str
    sentences: int
    dimensions: int
    max_length: int
    cut: int  # sentences that were longer


class EmbeddedPart(NamedTuple):
    dimensions: int
    max_length: int
    cut: int


class EmbedPart(Request[EmbeddedPart, float]):
    """Its sentences and vectors pass through a folder of the workspace, since there are many."""

    model: ModelFolder
    description: Description
    prompt: str  # in place of the model's default
    gpu: bool
    folder_url: str

    def run(self, emit: Emit[float]) -> EmbeddedPart:
        from ray_train.embeddings.jobs import embed, load_encoder

        folder, array = Store(self.folder_url), io.BytesIO()
        sentences = folder.read_json(_SENTENCES)
        with self.model.on_this_node() as model:
            encoder = load_encoder(model, self.description.max_length, self.gpu, self.prompt)
            vectors = embed(encoder, self.description, sentences, throttled(emit))
        np.save(array, vectors)
        folder.write(_VECTORS, array.getvalue())
        return EmbeddedPart(vectors.shape[1], encoder.max_length, encoder.count_cut(sentences))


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
    parts = []
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".danlu-") as private:
            for start in range(0, len(sentences), PART_SIZE):
                folder = scratch / str(start)
                folder.write_json(_SENTENCES, [*sentences[start : start + PART_SIZE]])
                parts.append(
                    EmbedPart(
                        model=model,
                        description=description,
                        prompt=prompt,
                        gpu=gpu,
                        folder_url=folder.url,
                    )
                )
            results = _embed(parts, len(sentences), engines)
            with (draft := Path(private, path.name)).open("wb") as stream:
                _WRITERS[path.suffix.lower()](stream, sentences, map(_read_part, parts))
            draft.replace(path)
    finally:
        scratch.remove()
    cut, first = sum(result.cut for result in results), results[0]
    return Vectors(str(path), len(sentences), first.dimensions, first.max_length, cut)


def _embed(parts: list[EmbedPart], total: int, engines: Engines) -> list[EmbeddedPart]:
    done = [0.0] * len(parts)
    with progress.track("Embedding sentences", total) as bar:

        def relay(part: int, share: float) -> None:
            done[part] = share * min(PART_SIZE, total - part * PART_SIZE)
            bar.update(sum(done))

        results = engines.ray.map(parts, relay)
        bar.update(total)
    return results


def _read_part(part: EmbedPart) -> np.ndarray:
    vectors: np.ndarray = np.load(io.BytesIO(Store(part.folder_url).read(_VECTORS)))
    if not np.isfinite(vectors).all():
        cause = "the encoder's calibration gives vectors that are not finite"
        raise DanluError(cause, part.model.url, "fit it again, on text more like this")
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
