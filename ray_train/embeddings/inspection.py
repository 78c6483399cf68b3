"""What the gate is told of an encoder, measured on its files as they were written."""

from pathlib import Path

from torch import Tensor

from danlu.formats.embeddings import DESCRIPTION, Description
from ray_train.embeddings.calibration import load_calibrator
from ray_train.embeddings.dense import run_layers
from ray_train.embeddings.diagnostics import anisotropy
from ray_train.embeddings.export import read_dense_layers
from ray_train.launcher import Json


def inspect_folder(folder: Path, pooled: Tensor, pooling_modules: int) -> Json:
    """`pooled` are of sentences that the calibration has not seen, after that many modules."""
    description = Description.model_validate_json((folder / DESCRIPTION).read_bytes())
    calibrator = load_calibrator(folder, description, pooled.shape[1])
    vectors = calibrator(pooled) if calibrator else pooled
    measured: Json = {
        "dimensions": vectors.shape[1],
        "max_length": description.max_length,
        "non_finite_values": int((~vectors.isfinite()).sum()),
    }
    if calibrator is None:
        return measured
    recovered = calibrator.inverse(vectors)
    # Dropped dimensions cannot come back, so then the round trip starts from the other side.
    trip = (
        (recovered, pooled) if vectors.shape == pooled.shape else (calibrator(recovered), vectors)
    )
    before, after = (anisotropy(each)["effective_dimensions"] for each in (pooled, vectors))
    exported = run_layers(read_dense_layers(folder, pooling_modules), pooled)
    return measured | {
        "inverse_error": _relative_error(*trip),
        "export_error": _relative_error(exported, vectors),
        "isotropy_gain": after / before,
    }


def _relative_error(found: Tensor, expected: Tensor) -> float:
    """Of the worst vector."""
    return float(((found - expected).norm(dim=1) / expected.norm(dim=1)).max())
