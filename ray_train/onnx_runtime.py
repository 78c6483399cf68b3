"""An ONNX export behind the few calls that Danlu makes of a Transformers model."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import torch
import transformers
from torch import Tensor
from transformers.utils import ModelOutput

from danlu.errors import InputError
from danlu.formats.model import ONNX_FILE


def require_onnx(*packages: str) -> None:
    if missing := [name for name in packages if not find_spec(name)]:
        raise InputError(f"this needs `{missing[0]}`", fix="pip install 'danlu[onnx]'")


def is_onnx(folder: Path) -> bool:
    return Path(folder, ONNX_FILE).exists() and not any(folder.glob("*.safetensors"))


class OnnxModel:
    """Runs on the CPU, whatever the job's device."""

    device = torch.device("cpu")

    def __init__(self, folder: Path) -> None:
        require_onnx("onnxruntime")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.config = transformers.AutoConfig.from_pretrained(folder)
        self._session = onnxruntime.InferenceSession(
            folder / ONNX_FILE, options, ["CPUExecutionProvider"]
        )
        self.outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, input_ids: Tensor, **others: Any) -> Any:
        given = {"input_ids": input_ids, "token_type_ids": torch.zeros_like(input_ids)} | others
        feed = {each.name: given[each.name].numpy() for each in self._session.get_inputs()}
        names = self.outputs
        output = dict(
            zip(names, map(torch.from_numpy, self._session.run(names, feed)), strict=True)
        )
        return ModelOutput(output | {"hidden_states": [output.get("last_hidden_state")]})

    def eval(self) -> Self:
        return self

    def to(self, _device: torch.device) -> Self:
        return self
