"""Running typed requests on Ray. Importing this package imports neither Ray nor PyTorch."""

from ray_train.launcher.client import Json, Launcher
from ray_train.launcher.request import Emit, Request, TrainRequest

__all__ = ["Emit", "Json", "Launcher", "Request", "TrainRequest"]
