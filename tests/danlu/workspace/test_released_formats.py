"""Workspaces that released versions wrote. Every later version must open them whole."""

import json
import tarfile
from pathlib import Path

import pytest

from danlu import Workspace
from danlu.exporting import export
from danlu.formats.tokenizer import read_tokenizer
from danlu.formats.tokens import TokenArrays, token_shards
from danlu.formats.verdict import read_verdict
from danlu.storage.layout import MARKER
from danlu.storage.records import FORMAT_VERSION
from danlu.storage.sharing import SHARED
from danlu.upkeep.activity import Activity
from danlu_cli.main import main

FIXTURES = Path(__file__).parents[2] / "fixtures"
KINDS = """corpus drift novelty pretrained tokenizer tokens mix model embeddings evaluation
verdict ablation"""


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def workspace(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURES / f"format-{request.param}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return Workspace(folder / "workspace")


def test_every_artifact_is_whole_and_can_be_shown(workspace, tmp_path, capsys):
    assert workspace.verify()["problems"] == []
    listed = workspace.ls()
    assert {each["kind"] for each in listed} == set(KINDS.split())
    assert {each["altered"] for each in listed} == {None, "purged", "collected"}
    for words in [
        *(["show", each["ref"]] for each in listed),
        ["report", "-o", str(tmp_path / "r.html")],
    ]:
        assert main([*words, "--workspace", workspace.store.url]) == 0, capsys.readouterr().err


def test_its_history_can_be_asked(workspace):
    assert str(workspace.get("model/test@champion").ref) == "model/test@2"
    assert read_verdict(workspace.get("verdict/test@2")).answer == "promote"
    assert {"corpus/test@1", "pretrained/start@1"} <= workspace.lineage("model/test@2")[
        "artifacts"
    ].keys()
    [copy], [purged] = (workspace.why(query)["documents"] for query in ("01-100", "02-7"))
    assert (copy["reason"], copy["duplicate_of"]["id"]) == ("exact_duplicate", "01-0")
    assert purged["purged"]


def test_it_has_shared_files_if_its_format_allows(workspace):
    sharing = {each.ref.kind for each in workspace.artifacts() if SHARED in each.manifest.files}
    is_first = workspace.store.read_json(MARKER)["format_version"] == 1
    assert sharing == (set() if is_first else {"corpus", "pretrained", "tokens", "mix"})


def test_its_leases_are_read_and_hold_nothing(workspace):
    activity = Activity(workspace)
    assert not activity.running
    assert {work.partition("/")[0] for work in activity.idle_seconds()} >= {"model", "retrain"}


def test_its_text_tokens_and_weights_can_be_read(workspace, tmp_path):
    from transformers import AutoModelForMaskedLM

    export(workspace.get("corpus/test@1"), tmp_path / "corpus.jsonl")
    first, *others = map(json.loads, (tmp_path / "corpus.jsonl").read_text().splitlines())
    assert len(others) == 100
    tokens, tokenizer = workspace.get("tokens/test@1"), workspace.get("tokenizer/test@1")
    arrays = TokenArrays.decode(tokens.store.read(token_shards(tokens.store)[0].path))
    expected = read_tokenizer(tokenizer.store).encode(first["text"], add_special_tokens=False).ids
    assert arrays.ids[: arrays.document_starts[1]].tolist() == expected
    export(workspace.get("model/test@champion"), tmp_path / "model")
    assert AutoModelForMaskedLM.from_pretrained(tmp_path / "model").config.hidden_size == 24
