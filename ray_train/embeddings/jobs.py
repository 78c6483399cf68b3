"""The Ray tasks that build a sentence encoder, and that embed with one."""

import io
import shutil
import tempfile
from pathlib import Path

import numpy as np
from pydantic_core import to_json
from safetensors.torch import save_file

from danlu.formats.embeddings import CALIBRATION, DESCRIPTION, DIAGNOSTICS
from danlu.formats.model import FOLDER
from danlu.io.store import Store
from ray_train.downstream.assignment import reporter
from ray_train.embeddings.calibration import Calibrator, fit_calibrator, load_calibrator
from ray_train.embeddings.dense import dense_layers
from ray_train.embeddings.diagnostics import diagnose
from ray_train.embeddings.encoder import Encoder
from ray_train.embeddings.export import write_modules
from ray_train.embeddings.handover import BuildOrder, Order
from ray_train.embeddings.inspection import inspect_folder
from ray_train.hardware import keep_freed_memory, select_hardware
from ray_train.launcher import Emit, Json


def build_encoder(payload: Json, emit: Emit) -> Json:
    """Fits the calibration, lays out the encoder's folder, and measures what was laid out."""
    order = BuildOrder.model_validate(payload)
    texts, pooling = order.read_texts(), order.description.pooling
    groups = [texts.sentences, texts.held_out, [text for pair in texts.pairs for text in pair[:2]]]
    with order.model.on_this_node() as model, tempfile.TemporaryDirectory() as scratch:
        encoder = _encoder(model, order)
        everything = [sentence for group in groups for sentence in group]
        vectors = encoder.encode(everything, [pooling], reporter(emit))[pooling]
        fitting, held_out, paired = vectors.split([*map(len, groups)])
        calibrator = fit_calibrator(order.description, fitting, order.seed)
        folder = shutil.copytree(model, Path(scratch, FOLDER), copy_function=shutil.copyfile)
        pooling_modules = _lay_out(folder, encoder, order, calibrator)
        diagnostics = diagnose(encoder, texts, held_out, paired, calibrator)
        (folder / DIAGNOSTICS).write_bytes(to_json(diagnostics, inf_nan_mode="null"))
        measured = inspect_folder(folder, held_out, pooling_modules)
        checksums = Store(order.output).upload_folder(folder, FOLDER)
    return {
        "measured": measured,
        "checksums": {path: checksum.model_dump() for path, checksum in checksums.items()},
    }


def _lay_out(folder: Path, encoder: Encoder, order: Order, calibrator: Calibrator | None) -> int:
    description = order.description.model_copy(update={"max_length": encoder.max_length})
    (folder / DESCRIPTION).write_bytes(description.encode())
    if calibrator:
        save_file(calibrator.state_dict(), folder / CALIBRATION)
    layers = dense_layers(calibrator, encoder.dimensions(description.pooling)) if calibrator else ()
    return write_modules(folder, encoder, description.pooling, layers)


def embed_part(payload: Json, emit: Emit) -> Json:
    order = Order.model_validate(payload)
    sentences, pooling = order.read_texts().sentences, order.description.pooling
    with order.model.on_this_node() as model:
        encoder = _encoder(model, order)
        vectors = encoder.encode(sentences, [pooling], reporter(emit))[pooling]
        # An encoder's own modules end with its calibration.
        calibrator = pooling != "own" and load_calibrator(
            model, order.description, vectors.shape[1]
        )
    vectors, array = calibrator(vectors) if calibrator else vectors, io.BytesIO()
    np.save(array, vectors.numpy())
    Store(order.scratch).write(order.VECTORS, array.getvalue())
    cut = encoder.count_cut(sentences)
    return {"dimensions": vectors.shape[1], "max_length": encoder.max_length, "cut": cut}


def _encoder(folder: Path, order: Order) -> Encoder:
    keep_freed_memory()
    device = select_hardware(order.gpu).device
    return Encoder(folder, order.description.max_length, device, order.prompt)
