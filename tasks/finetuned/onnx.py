"""An export for ONNX Runtime: checked against the original, and in int8 scored on its own."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from danlu import progress
from danlu.datasets.metrics import Scores
from danlu.errors import DanluError, InputError
from danlu.formats import finetuned as stored
from danlu.kinds import kind_of
from danlu.recipe.shorthand import recipe_without_corpus, task_entries
from danlu.storage import Artifact
from danlu.workspace import Workspace
from ray_train import onnx_export
from ray_train.finetune.job import JobInputs
from ray_train.onnx_runtime import OnnxModel, require_onnx
from tasks.downstream.kind import Plan, Setup, TaskKind
from tasks.downstream.model import ModelFacts
from tasks.downstream.stage import read_tasks
from tasks.downstream.supervised import Supervised

_MAX_DIFFERENCE = 1e-3
_USAGE = """\
```python
import onnxruntime
from transformers import AutoTokenizer

session = onnxruntime.InferenceSession("PATH/model.onnx")
tokenizer = AutoTokenizer.from_pretrained("PATH")
encoded = tokenizer(["Some text."], truncation=True, return_tensors="np")
{outputs} = session.run(None, {{each.name: encoded[each.name] for each in session.get_inputs()}})
```"""


@dataclass
class OnnxExport:
    """Making one refuses what cannot be done. `convert` then fills in the `report`.

    `task` is `KIND:PATH`. Without it, int8 is scored on what the model itself was scored on.
    """

    workspace: Workspace
    artifact: Artifact
    int8: bool
    task: str | None
    report: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not kind_of(self.artifact.ref.kind).has_weights:
            raise InputError(f"{self.artifact.ref} is not a model", "--format", "leave that out")
        require_onnx("onnx", "onnxruntime", "onnxscript")
        self.artifact.require_files()
        self._scoring = self._plan_scoring() if self.int8 else None

    def convert(self, folder: Path) -> None:
        with progress.track("Converting to ONNX"):
            graph = onnx_export.Graph(folder)
            onnx_export.write_graph(graph, folder)
            difference = onnx_export.largest_difference(graph, OnnxModel(folder))
        if not difference <= _MAX_DIFFERENCE:
            cause = f"the graph's outputs differ from the model's by {difference:.2g} of their size"
            raise DanluError(cause, str(self.artifact.ref), "export it without --format onnx")
        self.report |= {"format": "onnx", "int8": self.int8, "difference": difference}
        if self._scoring:
            self.report["original_tasks"] = self._own_scores() or self._score(folder, "the model")
        for weights in folder.glob("*.safetensors"):
            weights.unlink()
        if self._scoring:
            onnx_export.quantise(folder)
            self.report["tasks"] = self._score(folder, "int8")
        if (card := folder / "README.md").exists():
            card.write_text(self._card(card.read_text("utf-8"), OnnxModel(folder).outputs), "utf-8")

    def _own_scores(self) -> dict[str, Scores] | None:
        return None if self.task else self.artifact.metrics["tasks"]

    def _plan_scoring(self) -> tuple[TaskKind[Any], Plan[Any]]:
        artifact, facts = self.artifact, ModelFacts.of(self.artifact)
        fix = "give --task KIND:PATH, with examples that it was not trained on"
        if facts.head == "ForConditionalGeneration":
            raise InputError("a summariser's graph cannot be scored", "--int8", "leave that out")
        if self.task:
            [entry] = task_entries([self.task])
            keys: JsonValue = {**entry, **({} if entry["kind"] == "sts" else {"mode": "as-is"})}
        elif artifact.ref.kind == "finetuned":
            keys = artifact.store.read_json(stored.TASK)
        else:
            raise InputError("int8 must be scored, and there is no task", "--int8", fix)
        given = {"name": "onnx", "workspace": self.workspace.store.url}
        recipe = recipe_without_corpus(given | {"evaluate": {"tasks": [keys]}}, (), Path.cwd())
        try:
            [kind] = read_tasks(recipe.evaluate.tasks, self.workspace).values()
        except InputError as error:
            raise InputError(error.cause, error.place, error.fix if self.task else fix) from None
        plan = kind.plan(Setup(facts, recipe.seed, on_gpu=False, main_only=True))
        if self.task or not isinstance(kind, Supervised):
            return kind, plan
        [then] = artifact.manifest.settings["tasks"].values()
        if kind.settings(plan)["examples_read"] != then["examples_read"]:
            raise InputError("the task's files have changed since it was trained", kind.place, fix)
        return kind, kind.as_shipped(plan)

    def _score(self, folder: Path, title: str) -> dict[str, Scores]:
        assert self._scoring
        kind, plan = self._scoring
        asked = [each._replace(target=None) for each in [*plan.scored, *plan.unscored]]
        with progress.track(f"Scoring {title}", 100) as bar:
            inputs = JobInputs(
                folder,
                False,
                plan.train,
                asked,
                kind.dataset.facts,
                lambda done: bar.update(100 * done),
            )
            [run, *_] = kind.runs(plan, lambda job: job.run(inputs))
        scores = kind.score(plan.scored, run.predictions)
        return {kind.task.name: {metric: round(score, 6) for metric, score in scores.items()}}

    def _card(self, card: str, outputs: list[str]) -> str:
        """The usage is ONNX Runtime's, and int8's scores come before the original's."""
        told = [_USAGE.format(outputs=f"[{', '.join(outputs)}]")]
        for name, scores in self.report.get("tasks", {}).items():
            metric, score = next(iter(scores.items()))
            original = self.report["original_tasks"][name][metric]
            told.append(
                f"This graph is in int8. Its own {metric} on `{name}` is **{score:.2f}**, where "
                f"the original's is {original:.2f}. Any scores below are the original's."
            )
        return re.sub(
            r"```python\n.*?```", lambda _: "\n\n".join(told), card, count=1, flags=re.DOTALL
        )
