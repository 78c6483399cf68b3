from typing import Any

from danlu.display.terminal import render
from danlu.kinds import metrics_of


def ablation_view(ablation: Any) -> Any:
    return render(metrics_of(ablation).summary(ablation, ablation))
