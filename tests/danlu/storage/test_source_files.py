import os

import pytest
from pydantic import TypeAdapter

from danlu import InputError, Workspace
from danlu.storage import SourceFile, sources
from danlu.storage.sources import ChecksumMemo, find_files


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "[2024] 新闻"
    for name in ("a.txt", "b.jsonl", "2024/c.txt", "2024/deep/d.txt", ".DS_Store", ".git/x.txt"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("one")
    return root


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("", ["2024/c.txt", "2024/deep/d.txt", "a.txt", "b.jsonl"]),
        ("/a.txt", ["a.txt"]),
        ("/*.txt", ["a.txt"]),
        ("/*/*.txt", ["2024/c.txt"]),
        ("/**/*.txt", ["2024/c.txt", "2024/deep/d.txt", "a.txt"]),
        ("/20*", ["2024/c.txt", "2024/deep/d.txt"]),
        ("/[ab].*", ["a.txt", "b.jsonl"]),
    ],
)
def test_files_folders_and_globs(folder, pattern, names):
    assert [file.name for file in find_files(f"{folder}{pattern}", "")] == names


def test_links_are_followed_once(folder, tmp_path):
    linked = tmp_path / "linked"
    linked.mkdir()
    (linked / "a.txt").symlink_to(folder / "a.txt")
    (linked / "year").symlink_to(folder / "2024")
    (linked / "loop").symlink_to(linked)
    found = find_files(str(linked), "")
    assert [file.name for file in found] == ["a.txt", "year/c.txt", "year/deep/d.txt"]
    assert {file.size for file in found} == {3}


def test_a_broken_link_is_an_error_not_a_smaller_corpus(folder):
    (folder / "gone.txt").symlink_to(folder / "nowhere")
    with pytest.raises(InputError, match=r"gone\.txt"):
        find_files(str(folder), "")


def test_a_name_in_gbk_is_readable_and_can_be_recorded(tmp_path):
    (tmp_path / os.fsdecode("故乡.txt".encode("gbk"))).write_text("one")
    (file,) = ChecksumMemo(Workspace(tmp_path / "w"), "news").source_files(str(tmp_path), "")
    assert '"name": "故乡.txt"' in TypeAdapter(SourceFile).dump_json(file, indent=1).decode()


def test_a_recipe_beside_its_text_is_not_a_source(folder):
    (folder / "recipe.yaml").write_text("name: news")
    assert "recipe.yaml" not in [file.name for file in find_files(str(folder), "")]


def test_a_workspace_inside_a_source_is_left_out(folder):
    Workspace(folder / "workspace").initialise()
    (folder / "workspace" / "data.txt").write_text("made by a run")
    assert not [f for f in find_files(f"{folder}/**/*.txt", "") if "workspace" in f.name]
    assert not [f for f in find_files(str(folder), "") if "workspace" in f.name]


@pytest.mark.parametrize(
    ("rest", "told"), [("*.csv", "no file matches"), ("a.text", "did you mean `a.txt`")]
)
def test_nothing_found_is_explained(folder, rest, told):
    with pytest.raises(InputError, match=told) as refusal:
        find_files(f"{folder}/{rest}", "corpus.sources.0.path")
    assert refusal.value.place == "corpus.sources.0.path"


def test_an_unchanged_file_is_not_read_again_but_a_disguised_edit_is(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_SETTLING_SECONDS", -1)
    workspace, file = Workspace(tmp_path / "workspace"), folder / "a.txt"
    memo = ChecksumMemo(workspace, "news")
    (first,) = memo.source_files(str(file), "")
    memo.save()
    with monkeypatch.context() as patch:
        patch.setattr(sources, "open_location", None)
        assert ChecksumMemo(workspace, "news").source_files(str(file), "") == [first]
    before = file.stat()
    while file.stat().st_ctime_ns == before.st_ctime_ns:
        file.write_text("two")
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    (edited,) = ChecksumMemo(workspace, "news").source_files(str(file), "")
    assert (edited.size, edited.sha256 != first.sha256) == (first.size, True)
