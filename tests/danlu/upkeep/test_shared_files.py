"""Versions share files, and whatever reads, checks, frees or erases them stays right."""

import shutil
from contextlib import suppress
from itertools import count

import pytest

from danlu import DanluError, InputError
from danlu.formats.corpus import documents
from danlu.formats.tokens import token_shards
from danlu.io.store import Store
from danlu.storage.leases import leased
from danlu.storage.registry import Registry
from danlu.storage.sharing import SHARED
from tasks.tokens.stage import TokensStage
from tests.histories import STORY, add_month, files_holding, in_small_shards, three_months

OPENING = " ".join(STORY.split()[:3])
SHARDS = ("documents/", "ledger/", "shards/")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        in_small_shards(patch)
        return three_months(tmp_path_factory.mktemp("shared"))


@pytest.fixture
def project(built, tmp_path, monkeypatch):
    in_small_shards(monkeypatch)
    return built.copy_to(tmp_path / "copy")


def shards_of(artifact, own):
    return [
        path
        for path, place in artifact.places.items()
        if path.startswith(SHARDS) and place.startswith(artifact.manifest.folder) == own
    ]


def assert_whole(workspace, texts):
    assert workspace.verify()["problems"] == []
    corpus, tokens = workspace.get("corpus/news"), workspace.get("tokens/news")
    assert len(list(documents(corpus.store))) == texts
    assert sum(each.documents for each in token_shards(tokens.store)) == texts


class KilledError(BaseException):
    pass


def kill(*_):
    raise KilledError


def kill_after(patch, changes):
    """From then on only leases are written, so no handler can tidy up."""
    done = count()

    def guarded(real):
        def change(store, path="", *data):
            location = store.locate(path)
            counts = "/work/" not in location.partition("/workspace")[2] or dead
            if "/leases/" not in location and counts and (dead or next(done) >= changes):
                dead.append(True)
                raise KilledError
            return real(store, path, *data)

        return change

    dead = []
    for name in ("write", "create", "remove"):
        patch.setattr(Store, name, guarded(getattr(Store, name)))
    return dead


def test_a_month_writes_only_its_own_shards_and_judges_only_its_own_records(project):
    corpus, tokens = add_month(project, "04")
    for artifact in (corpus, tokens):
        assert {path.split("/")[1][:6] for path in shards_of(artifact, own=True)} == {"000003"}
        assert len(shards_of(artifact, own=False)) >= 5
    assert (corpus.metrics["records"], corpus.metrics["records_judged"]) == (40, 10)
    assert_whole(project.workspace, 40)


def test_shared_tokens_are_those_that_a_first_build_makes(project, monkeypatch):
    tokens = project.workspace.get("tokens/news@3")
    inputs = {
        kind: project.workspace.get(each.ref) for kind, each in tokens.manifest.inputs.items()
    }
    project.keys["name"] = "other"
    monkeypatch.setattr(TokensStage, "version", 0)
    again = project.run(TokensStage, **inputs).artifact
    assert not shards_of(again, own=False)
    assert (again.manifest.content, again.metrics) == (tokens.manifest.content, tokens.metrics)


def test_a_file_before_the_others_moves_no_shard(project):
    corpus, _ = add_month(project, "00")
    assert {path.split("/")[1][:6] for path in shards_of(corpus, own=True)} == {"000000"}
    assert [each["id"][:2] for each in documents(corpus.store)][:10] == ["00"] * 10


def test_a_copy_needs_nothing_of_the_original(project, tmp_path):
    moved = project.copy_to(tmp_path / "elsewhere" / "深")
    shutil.rmtree(project.folder)
    assert_whole(moved.workspace, 30)
    [story] = moved.workspace.why(OPENING)["documents"]
    assert story["id"] == "story"


@pytest.mark.parametrize("damage", [Store.remove, lambda store, path: store.write(path, b"cut")])
def test_damage_to_a_shared_file_is_told_of_all_that_have_it_and_not_passed_on(project, damage):
    workspace = project.workspace
    for ref in ("corpus/news@1", "tokens/news@1"):
        first = workspace.get(ref)
        damage(first.store, shards_of(first, own=True)[0])
    problems = workspace.verify()["problems"]
    assert [each["ref"] for each in problems] == [
        f"{kind}/news@{n}" for kind in ("corpus", "tokens") for n in (1, 2, 3)
    ]
    assert len({each["path"] for each in problems}) == 2
    for artifact in add_month(project, "04"):
        assert workspace.verify(artifact.ref)["problems"] == []


def test_gc_frees_a_file_with_the_last_version_that_has_it(project):
    workspace = project.workspace
    workspace.gc(keep=1, delete=True)
    assert workspace.get("tokens/news@1").altered == "collected"
    assert_whole(workspace, 30)
    assert not workspace.gc(keep=1)["items"]
    (project.folder / "text/01.jsonl").unlink()
    add_month(project, "04")
    before = workspace.store.sizes()
    freed = workspace.gc(keep=0, delete=True)
    assert freed["size"] == sum(before[path] for path in before.keys() - workspace.store.sizes())
    assert not [
        path for path in files_holding(workspace, OPENING) if path.startswith("data/tokens")
    ]
    assert not [path for path in files_holding(workspace, OPENING) if "/documents/" in path]
    assert workspace.verify()["problems"] == []
    assert len(list(documents(workspace.get("corpus/news").store))) == 30


def test_gc_deletes_nothing_if_it_cannot_tell_what_is_shared(project):
    workspace = project.workspace
    workspace.get("tokens/news@3").store.write(SHARED, b"{}")
    before = workspace.store.sizes()
    with pytest.raises(DanluError, match="files that tokens/news@3 shares"):
        workspace.gc(keep=1, delete=True)
    assert workspace.store.sizes() == before


def test_a_collected_version_that_is_lost_stops_neither_gc_nor_a_purge(project):
    workspace = project.workspace
    workspace.gc(keep=1, delete=True)
    workspace.get("tokens/news@2").store.remove(SHARED)
    assert not workspace.gc(keep=1)["items"]
    workspace.purge("story", delete=True)
    assert not files_holding(workspace, OPENING)


def test_a_file_that_is_read_again_is_judged_again(project):
    project.workspace.gc(cache=True, delete=True)
    corpus, _ = add_month(project, "04")
    assert corpus.metrics["records_judged"] == 40
    assert {path.split("/")[1][:6] for path in shards_of(corpus, own=True)} == {"000003"}


def test_show_says_where_shared_files_are(project, ask):
    shown = project.workspace.show("corpus/news@3")
    first = project.workspace.get("corpus/news@1").store
    assert shown["shared"]["ledger/000000.parquet"] == first.locate("ledger/000000.parquet")
    assert "6 files shared with earlier" in ask(project.workspace, "show", "corpus/news@3")[1]


def test_gc_spares_what_a_build_shares_that_begins_while_it_works(project, monkeypatch):
    workspace, amend = project.workspace, Registry.amend

    def amend_as_a_build_begins(*given):
        with leased(workspace.store / "leases/tokens/f"):
            return amend(*given)

    monkeypatch.setattr(Registry, "amend", amend_as_a_build_begins)
    before = workspace.store.sizes()
    with pytest.raises(InputError, match="has just begun"):
        workspace.gc(keep=0, delete=True)
    assert before.keys() <= workspace.store.sizes().keys()


def test_a_purge_reaches_every_version_through_a_writer_that_was_collected(project):
    workspace = project.workspace
    workspace.gc(keep=2, delete=True)
    purged = workspace.purge("story", delete=True)
    assert {f"{kind}/news@{n}" for kind in ("corpus", "tokens") for n in (2, 3)} <= {
        *purged["artifacts"]
    }
    assert not files_holding(workspace, OPENING)
    corpus, tokens = add_month(project, "04")
    assert corpus.metrics["dropped_by_reason"] == {"purged": 1}
    assert {path.split("/")[1][:6] for path in shards_of(tokens, own=True)} == {"000000", "000003"}
    assert not files_holding(workspace, OPENING)
    assert_whole(workspace, 39)


def test_a_purge_takes_what_a_killed_gc_has_left(project, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(Store, "remove", kill)
        project.workspace.gc(keep=0, delete=True)
    project.workspace.purge("story", delete=True)
    assert not files_holding(project.workspace, OPENING)


@pytest.mark.parametrize(
    ("work", "stride"),
    [
        (lambda project: add_month(project, "04"), 3),
        (lambda project: project.workspace.gc(keep=1, delete=True), 1),
        (lambda project: project.workspace.purge("story", delete=True), 2),
    ],
    ids=["month", "gc", "purge"],
)
def test_after_a_kill_at_any_point_the_same_command_finishes(project, tmp_path, work, stride):
    def state(workspace):
        assert workspace.verify()["problems"] == []
        found = {str(a.ref): (a.manifest.content, a.altered) for a in workspace.artifacts()}
        return found, bool(files_holding(workspace, OPENING))

    work(unbroken := project.copy_to(tmp_path / "unbroken"))
    expected = state(unbroken.workspace)
    for changes in count(0, stride):
        trial = project.copy_to(tmp_path / str(changes))
        with pytest.MonkeyPatch.context() as patch, suppress(KilledError):
            killed = kill_after(patch, changes)
            work(trial)
        if not killed:
            break
        work(trial)
        assert state(trial.workspace) == expected
    assert changes > 2


def test_gc_spares_what_is_shared_by_a_build_that_was_killed_before_it_had_a_number(
    project, monkeypatch
):
    claim = Registry.claim
    with monkeypatch.context() as patch, pytest.raises(KilledError):
        patch.setattr(
            Registry,
            "claim",
            lambda self, kind, *rest: claim(self, kind, *rest) if kind != "tokens" else kill(),
        )
        add_month(project, "04")
    project.workspace.gc(keep=0, idle_days=0, delete=True)
    add_month(project, "04")
    assert_whole(project.workspace, 40)
