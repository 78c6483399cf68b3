"""Predicts in parts, here or side by side on Ray, and writes the rows in the file's order.

All of the file is read before any is predicted, so a bad row at its end costs no hours.
"""

import json
import tempfile
import uuid
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from danlu import progress
from danlu.datasets.examples import Example
from danlu.exporting import json_line
from danlu.formats.finetuned import Head
from danlu.io.store import Store
from ray_train.launcher import Emit, Request
from tasks.downstream.model import ModelFolder
from tasks.engines import Engines
from tasks.finetuned.inputs import Input


@dataclass(frozen=True)
class Written:
    path: str
    rows: int
    truncated: int  # rows whose text was longer than the model reads, each marked so
    empty: int  # rows with no text


class PredictParts(Request[int, int]):
    """Loads the model once for all its parts. Emits each one's rows, and counts those truncated."""

    model: ModelFolder
    head: Head
    gpu: bool
    folder_url: str
    parts: list[int]

    def run(self, emit: Emit[int]) -> int:
        from ray_train.finetune.predict import load_predictor

        store, truncated = Store(self.folder_url), 0
        with self.model.on_this_node() as folder:
            predict = load_predictor(folder, self.head, self.gpu)
        for part in self.parts:
            inputs = store.read_json(f"{part}.json")
            distinct = [*dict.fromkeys(Example("", text, pair, None) for _, text, pair in inputs)]
            found = dict(zip(distinct, predict(distinct), strict=True))
            rows = [
                ({} if id_ is None else {"id": id_}) | found[Example("", text, pair, None)]
                for id_, text, pair in inputs
            ]
            store.write(f"{part}.jsonl", b"".join(map(json_line, rows)))
            truncated += sum("truncated" in row for row in rows)
            emit(len(rows))
        return truncated


def uses_ray(engines: Engines) -> bool:
    """One worker on this machine would only wait for Ray to start."""
    return engines.compute.ray != "local" or engines.compute.workers > 1


def write_predictions(
    model: ModelFolder,
    head: Head,
    parts: Iterable[list[Input]],
    path: Path,
    workspace: Store,
    engines: Engines,
) -> Written:
    """What is at `path` stays as it is unless all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".danlu-") as private:
        scratch = Store(private) / "parts"
        if engines.compute.ray != "local":
            scratch = workspace / f"work/predictions/{uuid.uuid4().hex}"
        try:
            counts = _spread(parts, scratch, engines.compute.workers)
            truncated = _predict(model, head, counts, scratch, engines)
            with (draft := Path(private, "rows")).open("wb") as stream:
                stream.writelines(scratch.read(f"{part}.jsonl") for part in range(counts["parts"]))
        finally:
            scratch.remove()
        draft.replace(path)
    return Written(str(path), counts["rows"], truncated, counts["empty"])


def _spread(parts: Iterable[list[Input]], scratch: Store, workers: int) -> Counter[str]:
    """Each run of records is cut among the workers, so that a small file keeps them all busy."""
    counts = Counter[str]()
    with progress.track("Reading the texts"):
        for inputs in parts:
            size = max(1, -(-len(inputs) // workers))
            for start in range(0, len(inputs), size):
                data = json.dumps(inputs[start : start + size], ensure_ascii=False).encode()
                scratch.write(f"{counts['parts']}.json", data)
                counts["parts"] += 1
            counts.update(rows=len(inputs), empty=sum(not text.strip() for _, text, _ in inputs))
    return counts


def _predict(
    model: ModelFolder, head: Head, counts: Counter[str], scratch: Store, engines: Engines
) -> int:
    workers, gpu = engines.compute.workers, engines.compute.accelerator is not None
    requests = [
        PredictParts(
            model=model,
            head=head,
            gpu=gpu,
            folder_url=scratch.url,
            parts=[*range(first, counts["parts"], workers)],
        )
        for first in range(min(workers, counts["parts"]))
    ]
    with progress.track("Predicting", counts["rows"]) as bar:
        if not uses_ray(engines):
            return sum(request.run(bar.advance) for request in requests)
        return sum(engines.ray.map(requests, lambda _, rows: bar.advance(rows)))
