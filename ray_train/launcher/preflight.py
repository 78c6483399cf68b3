"""What each node must be able to do before a long run is started on it."""

from danlu import machine
from danlu.errors import DanluError, InputError
from danlu.machine import Machine
from danlu.storage.layout import MARKER
from ray_train.launcher.request import Emit, Request


class DescribeNode(Request[Machine]):
    probe: str | None  # a file in the workspace
    gpu: bool  # whether to try one

    def run(self, emit: Emit[None]) -> Machine:
        node = machine.describe(machine.RAY_LIBRARIES, self.probe)
        if self.gpu:
            from ray_train.hardware import select_hardware

            try:
                node["gpu"] = select_hardware(gpu=True).name
            except DanluError as error:
                node["gpu_problem"] = (error.cause, error.place, error.fix)
        return node


class CheckNode(Request[None]):
    """Raises what makes the node unfit."""

    workspace: str
    versions: dict[str, str] | None  # those that it must have
    gpu: bool

    def run(self, emit: Emit[None]) -> None:
        node = DescribeNode(probe=f"{self.workspace}/{MARKER}", gpu=self.gpu).run(emit)
        machine.require_fit(node, "Ray node", self.versions)
        if problem := node["gpu_problem"]:
            raise InputError(*problem)
