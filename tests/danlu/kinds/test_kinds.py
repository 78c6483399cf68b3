import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from danlu import Workspace
from danlu.kinds import kind_of
from danlu.storage.refs import KINDS
from danlu.views.artifact import artifact_page
from tests.danlu.display.test_renderers import READERS

FIXTURE = Path(__file__).parents[2] / "fixtures/format-1.tar.xz"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A workspace that release 0.1.0 wrote, with an artifact of every kind."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(folder, filter="data")
    return Workspace(folder / "workspace")


def test_every_kind_is_loaded_without_a_slow_library():
    code = (
        "import sys; from danlu.kinds import kind_of; from danlu.storage.refs import KINDS; "
        "import danlu.views.artifact, danlu.views.lookups; "
        "[*map(kind_of, KINDS)]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "numpy", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_names_only_kinds_and_metrics_that_exist(name):
    kind = kind_of(name)
    assert {*kind.made_of, kind.column or name} <= set(KINDS)
    assert kind.key_figure[0] in kind.model_fields


@pytest.mark.parametrize(
    ("ref", "told"),
    [
        ("corpus/test@2", ["Dropped: exact duplicate", "163", "JSON Lines", "a copy of 01-0"]),
        ("drift/test@1", ["corpus/test@1", "growth"]),
        ("novelty/test@1", ["82 documents, 21.6 kB"]),
        ("pretrained/start@1", ["18,860"]),
        ("tokenizer/test@1", ["bytes_per_token"]),
        ("tokens/test@1", ["sources.wire"]),
        ("mix/test@1", ["sources.new/wire"]),
        ("model/test@1", ["30 steps on", "unigram baseline"]),
        ("embeddings/test@latest", ["effective dimensions", "fitted on"]),
        ("evaluation/test@1", ["a probe on 65 examples", "the majority class", "46.67"]),
        ("verdict/test@2", ["Verdict: promote", "+14.00%", "+11.22 to +16.70"]),
        ("ablation/test.span-objectives@1", ["cannot tell from one seed", "baseline 46.67"]),
    ],
)
def test_what_the_last_release_stored_is_told_alike_everywhere(released, ref, told):
    page = list(artifact_page(released.get(ref), released))
    for read in READERS.values():
        text = read(page)
        assert [each for each in told if each not in text] == []
