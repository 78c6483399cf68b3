from typing import Any

from danlu.kinds.ablation import Ablation


def markdown(metrics: dict[str, Any]) -> str:
    return Ablation.model_validate(metrics).table()


def plot(metrics: dict[str, Any]) -> str:
    return Ablation.model_validate(metrics).plot().decode()
