"""What a worker does for the embeddings stage and for `danlu embed`."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from pydantic_core import to_json
from safetensors.torch import save_file
from torch import Tensor

from danlu.datasets.texts import CalibrationTexts
from danlu.formats.model import CALIBRATION, DESCRIPTION, DIAGNOSTICS, FOLDER, Description
from danlu.io.store import Checksum, Store
from ray_train.embeddings.calibration import Calibrator, fit_calibrator, load_calibrator
from ray_train.embeddings.diagnostics import anisotropy, diagnose
from ray_train.embeddings.encoder import Encoder
from ray_train.embeddings.export import dense_layers, read_dense_layers, run_layers, write_modules
from ray_train.hardware import keep_freed_memory, select_hardware

Report = Callable[[float], None]  # takes the share that is done


def load_encoder(
    folder: Path, max_length: int | None, gpu: bool, prompt: str | None = None
) -> Encoder:
    keep_freed_memory()
    return Encoder(folder, max_length, select_hardware(gpu).device, prompt)


def build_encoder(
    encoder: Encoder,
    description: Description,
    texts: CalibrationTexts,
    seed: int,
    output: Store,
    report: Report,
) -> tuple[dict[str, float], dict[str, Checksum]]:
    """Fits the calibration and writes the encoder's folder. Returns its measures and checksums."""
    pooling = description.pooling
    groups = [texts.sentences, texts.held_out, [text for pair in texts.pairs for text in pair[:2]]]
    everything = [sentence for group in groups for sentence in group]
    vectors = encoder.encode(everything, [pooling], report)[pooling]
    fitting, held_out, paired = vectors.split([*map(len, groups)])
    calibrator = fit_calibrator(description, fitting, seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, FOLDER)
        shutil.copytree(encoder.folder, folder, copy_function=shutil.copyfile)
        pooling_modules = _lay_out(folder, encoder, description, calibrator)
        diagnostics = diagnose(encoder, texts, held_out, paired, calibrator)
        (folder / DIAGNOSTICS).write_bytes(to_json(diagnostics, inf_nan_mode="null"))
        measures = inspect_folder(folder, held_out, pooling_modules)
        return measures, output.upload_folder(folder, FOLDER)


def embed(
    encoder: Encoder, description: Description, sentences: Sequence[str], report: Report
) -> np.ndarray:
    pooling = description.pooling
    vectors = encoder.encode(sentences, [pooling], report)[pooling]
    if pooling == "own":  # an encoder's own modules end with its calibration
        return vectors.numpy()
    calibrator = load_calibrator(encoder.folder, description, vectors.shape[1])
    return (calibrator(vectors) if calibrator else vectors).numpy()


def _lay_out(
    folder: Path, encoder: Encoder, description: Description, calibrator: Calibrator | None
) -> int:
    description = description.model_copy(update={"max_length": encoder.max_length})
    (folder / DESCRIPTION).write_bytes(description.encode())
    if calibrator:
        save_file(calibrator.state_dict(), folder / CALIBRATION)
    layers = dense_layers(calibrator, encoder.dimensions(description.pooling)) if calibrator else ()
    return write_modules(folder, encoder, description.pooling, layers)


def inspect_folder(folder: Path, pooled: Tensor, pooling_modules: int) -> dict[str, float]:
    """What the gate is told of an encoder, measured on its files as they were written.

    `pooled` are of sentences that the calibration has not seen, after that many modules.
    """
    description = Description.model_validate_json((folder / DESCRIPTION).read_bytes())
    assert description.max_length is not None
    calibrator = load_calibrator(folder, description, pooled.shape[1])
    vectors = calibrator(pooled) if calibrator else pooled
    measures: dict[str, float] = {
        "dimensions": vectors.shape[1],
        "max_length": description.max_length,
        "non_finite_values": int((~vectors.isfinite()).sum()),
    }
    if calibrator is None:
        return measures
    recovered = calibrator.inverse(vectors)
    # Dropped dimensions cannot come back, so then the round trip starts from the other side.
    trip = (
        (recovered, pooled) if vectors.shape == pooled.shape else (calibrator(recovered), vectors)
    )
    before, after = (anisotropy(each)["effective_dimensions"] for each in (pooled, vectors))
    exported = run_layers(read_dense_layers(folder, pooling_modules), pooled)
    return measures | {
        "inverse_error": _relative_error(*trip),
        "export_error": _relative_error(exported, vectors),
        "isotropy_gain": after / before,
    }


def _relative_error(found: Tensor, expected: Tensor) -> float:
    """Of the worst vector."""
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())
