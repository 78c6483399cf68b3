"""The demo's text: docstrings of packages that Danlu depends on, so nothing is downloaded."""

import inspect
import json
import random
import re
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("dask", "numpy", "pandas", "prefect", "ray", "sqlalchemy")

_CHARACTERS_PER_PACKAGE = 600_000
_EXAMPLES_PER_PACKAGE = 500
_MIN_WORDS = 12
# Twenty times as fast as parsing, and a docstring missed is no loss here.
_DOCSTRING = re.compile(r':\n +r?"""(.*?)"""', re.DOTALL)

_RECIPE = """\
# The demo: a tiny RoBERTa on Python docstrings. Change something, then `danlu plan` this file.
name: demo
corpus:
  sources:
    - {name: docstrings, path: docstrings/*.jsonl}
  decontaminate: [which-package]   # keep the task's dev texts out of pretraining
tokenizer: {vocab_size: 2048}
pretrain:
  size: tiny
  steps: 1000
  batch_size: 16
  sequence_length: 64
evaluate:
  tasks:
    - name: which-package
      kind: classify
      path: which-package
      epochs: 3
      max_length: 48
      ship: true   # kept as finetuned/demo-which-package
"""


def write_demo(folder: Path) -> Path:
    """Writes the corpus, the task and the recipe, and returns the recipe. Overwrites nothing."""
    recipe = folder / "demo.yaml"
    if recipe.exists():
        return recipe
    examples: dict[str, str] = {}
    for package in PACKAGES:
        documents = list(_docstrings(package))
        _write_lines(folder / "docstrings" / f"{package}.jsonl", documents)
        summaries = sorted({_summary(document["text"]) for document in documents} - {""})
        random.Random(package).shuffle(summaries)
        examples |= dict.fromkeys(summaries[:_EXAMPLES_PER_PACKAGE], package)
    rows = [{"text": text, "label": package} for text, package in examples.items()]
    random.Random(0).shuffle(rows)
    _write_lines(folder / "which-package" / "dev.jsonl", rows[: len(rows) // 6])
    _write_lines(folder / "which-package" / "train.jsonl", rows[len(rows) // 6 :])
    recipe.write_text(_RECIPE)
    return recipe


def _docstrings(package: str) -> Iterator[dict[str, str]]:
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is installed with Danlu"
    root, room = Path(spec.origin).parent, _CHARACTERS_PER_PACKAGE
    files = sorted(file.relative_to(root) for file in root.rglob("*.py"))
    random.Random(package).shuffle(files)
    for file in files:
        if any(part.startswith(("test", "thirdparty")) for part in file.parts):
            continue
        source = (root / file).read_text("utf-8", errors="replace")
        for number, match in enumerate(_DOCSTRING.finditer(source), 1):
            text = inspect.cleandoc(match[1])
            if len(text.split()) >= _MIN_WORDS:
                yield {"id": f"{package}/{file.as_posix()}#{number}", "text": text}
                room -= len(text)
        if room <= 0:
            return


def _summary(docstring: str) -> str:
    """The opening words, which are what the task shows."""
    words = docstring.split()
    return " ".join(words[:30]) if len(words) >= 20 else ""


def _write_lines(path: Path, rows: Iterable[dict[str, str]]) -> None:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{path.name}")
        draft.write_text("".join(json.dumps(row) + "\n" for row in rows))
        draft.replace(path)
