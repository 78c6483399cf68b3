"""Embeds sentences or a corpus in parts, side by side on Ray, and writes the vectors in order."""

import io
import json
import tempfile
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.formats.corpus import corpus_shards, read_table
from danlu.formats.model import Description
from danlu.io.store import Store
from danlu.storage import Artifact
from danlu.storage.sharing import SharingStore
from ray_train.launcher import Emit, Request
from tasks.downstream.jobs import throttled
from tasks.downstream.model import ModelFolder
from tasks.engines import Engines

PART_SIZE = 20_000
_SENTENCES, _VECTORS = "sentences.json", "vectors.npy"  # in the folder of a part

_Rows = tuple[list[str], np.ndarray]  # what names each row, and the vectors
_Writer = Callable[[IO[bytes], str, int, Iterator[_Rows]], None]  # with that column, and the count


@dataclass(frozen=True)
class Vectors:
    """What was written."""

    path: str
    sentences: int
    dimensions: int
    max_length: int
    cut: int  # sentences that were longer


class EmbeddedPart(NamedTuple):
    sentences: int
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
    shard: tuple[str, str] | None = None  # a corpus's URL and a path in it, in place of sentences

    def texts(self, column: str = "text") -> list[str]:
        if self.shard is None:
            return list(Store(self.folder_url).read_json(_SENTENCES))
        rows = read_table(SharingStore(self.shard[0]), self.shard[1], ["id", "text"]).to_pylist()
        return [row[column] for row in rows if row["text"]]  # a purged document has none

    def run(self, emit: Emit[float]) -> EmbeddedPart:
        from ray_train.embeddings.jobs import embed, load_encoder

        folder, array = Store(self.folder_url), io.BytesIO()
        sentences = self.texts()
        with self.model.on_this_node() as model:
            encoder = load_encoder(model, self.description.max_length, self.gpu, self.prompt)
            vectors = embed(encoder, self.description, sentences, throttled(emit))
        np.save(array, vectors)
        folder.write(_VECTORS, array.getvalue())
        return EmbeddedPart(
            len(vectors), vectors.shape[1], encoder.max_length, encoder.count_cut(sentences)
        )


def check_output(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS or path.is_dir():
        fix = f"name a file that ends in {' or '.join(_WRITERS)}"
        raise InputError("vectors cannot be written there", str(path), fix)


def write_vectors(
    model: ModelFolder,
    description: Description,
    prompt: str,
    texts: Sequence[str] | Artifact,
    path: Path,
    workspace: Store,
    engines: Engines,
) -> Vectors:
    """Of sentences, or of a corpus's documents. What is at `path` stays unless all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch, gpu = workspace / f"work/vectors/{uuid.uuid4().hex}", bool(engines.compute.accelerator)
    part = partial(EmbedPart, model=model, description=description, prompt=prompt, gpu=gpu)
    parts, sizes, column = [], [], "id" if isinstance(texts, Artifact) else "text"
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".danlu-") as private:
            if isinstance(texts, Artifact):
                for number, shard in enumerate(corpus_shards(texts.store)):
                    folder = scratch / str(number)
                    parts.append(part(folder_url=folder.url, shard=(texts.store.url, shard.path)))
                    sizes.append(shard.documents)
            else:
                for start in range(0, len(texts), PART_SIZE):
                    folder, own = scratch / str(start), [*texts[start : start + PART_SIZE]]
                    folder.write_json(_SENTENCES, own)
                    parts.append(part(folder_url=folder.url))
                    sizes.append(len(own))
            results = _embed(parts, sizes, engines)
            count, cut = sum(each.sentences for each in results), sum(each.cut for each in results)
            rows = ((each.texts(column), _read_part(each)) for each in parts)
            with (draft := Path(private, path.name)).open("wb") as stream:
                _WRITERS[path.suffix.lower()](stream, column, count, rows)
            draft.replace(path)
    finally:
        scratch.remove()
    return Vectors(str(path), count, results[0].dimensions, results[0].max_length, cut)


def _embed(parts: list[EmbedPart], sizes: list[int], engines: Engines) -> list[EmbeddedPart]:
    done = [0.0] * len(parts)
    with progress.track("Embedding", sum(sizes)) as bar:

        def relay(part: int, share: float) -> None:
            done[part] = share * sizes[part]
            bar.update(sum(done))

        results = engines.ray.map(parts, relay)
        bar.update(sum(sizes))
    return results


def _read_part(part: EmbedPart) -> np.ndarray:
    vectors: np.ndarray = np.load(io.BytesIO(Store(part.folder_url).read(_VECTORS)))
    if not np.isfinite(vectors).all():
        cause = "the encoder's calibration gives vectors that are not finite"
        raise DanluError(cause, part.model.url, "fit it again, on text more like this")
    return vectors


def _write_array(stream: IO[bytes], _column: str, count: int, parts: Iterator[_Rows]) -> None:
    for number, (_, vectors) in enumerate(parts):
        if not number:
            shape = (count, vectors.shape[1])
            header = {"descr": vectors.dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(stream, header)
        stream.write(vectors.tobytes())


def _write_lines(stream: IO[bytes], column: str, _count: int, parts: Iterator[_Rows]) -> None:
    for name, vector in chain.from_iterable(zip(*part, strict=True) for part in parts):
        # NumPy writes the fewest digits that give the same 32 bits back.
        numbers = ", ".join(vector.astype(str))
        stream.write(f'{{"{column}": {json.dumps(name)}, "vector": [{numbers}]}}\n'.encode())


def _write_parquet(stream: IO[bytes], column: str, _count: int, parts: Iterator[_Rows]) -> None:
    tables = (
        pa.table(
            {
                column: pa.array(names, pa.string()),
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            }
        )
        for names, vectors in parts
    )
    first = next(tables)
    with pq.ParquetWriter(stream, first.schema, use_dictionary=False) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


_WRITERS: dict[str, _Writer] = {
    ".npy": _write_array,
    ".jsonl": _write_lines,
    ".parquet": _write_parquet,
}
