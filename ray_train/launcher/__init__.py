"""Running typed requests on Ray. Importing this package imports neither Ray nor PyTorch."""

from ray_train.launcher.client import Launcher
from ray_train.launcher.request import Emit, Request, TrainRequest

__all__ = ["Emit", "Launcher", "Request", "TrainRequest"]
