"""A name without a number never means something that was turned down."""

import re

import pytest

from danlu import InputError, Workspace
from danlu.lineage.marks import marks_of
from danlu.storage import Judgement
from danlu.storage.champions import Move, moves, promote, record, roll_back
from danlu.storage.records import Finding
from tests.histories import made

CARD = "---\ntags: []\n---\n\n# 新闻\n\nA RoBERTa model of 6 layers.\n"


class Line:
    """Artifacts made by hand. The first model is the champion."""

    def __init__(self, folder):
        self.workspace = Workspace(folder)
        self.workspace.initialise()
        self.first = self.month(on="tokens")
        promote(self.workspace, "新闻", self.first)

    def add(self, kind, passed=True, metrics=(), name="新闻", **inputs):
        return made(self.workspace, kind, name, inputs, metrics, passed=passed)

    def month(self, on="mix", **inputs):
        """A corpus, a model, its encoder and its evaluation. Only a retrain trains on a mix."""
        self.corpus = self.add("corpus")
        inputs |= {"tokens": self.add(on, corpus=self.corpus)}
        settings, files = {"shape": {"model_type": "bert"}}, {"hf/README.md": CARD}
        model = made(self.workspace, "model", "新闻", inputs, settings=settings, files=files)
        self.add("embeddings", model=model, corpus=self.corpus)
        self.add("evaluation", model=model, corpus=self.corpus)
        return model

    def verdict(self, model, answer, passed=True):
        return self.add("verdict", passed, {"answer": answer}, model=model, champion=self.first)

    def drift(self, passed):
        return self.add("drift", passed, {"corpus": str(self.corpus.ref)}, corpus=self.corpus)

    def judge(self, artifact, passed):
        finding = Finding(check="c", expectation="e", passed=passed, expected="", observed="")
        self.workspace.record_judgement(artifact, Judgement(key="new", findings=[finding]))

    def standings(self, kind="model"):
        listed = self.workspace.ls(kind)
        for row in listed:  # one artifact's records tell the same as the whole workspace's
            assert marks_of(self.workspace, self.workspace.get(row["ref"])).items() <= row.items()
        return [row["standing"] for row in listed]

    def meant(self, *kinds):
        kinds = kinds or ("model", "embeddings", "evaluation")
        (number,) = {self.workspace.get(f"{kind}/新闻").ref.number for kind in kinds}
        return number


@pytest.fixture
def line(tmp_path):
    return Line(tmp_path / "workspace")


@pytest.mark.parametrize(
    ("answer", "standing"),
    [
        ("refuse", "refused"),
        ("cannot tell", "undecided"),
        ("promote", "undecided"),  # and no move followed, so it is void
        (None, "undecided"),  # the retrain was killed
    ],
)
def test_a_challenger_stands_only_once_it_is_promoted(line, answer, standing):
    model = line.month()
    if answer:
        line.verdict(model, answer)
        assert line.meant("verdict") == 1
    assert (line.standings(), line.meant()) == (["champion", standing], 1)
    assert line.standings("embeddings") == ["accepted", "set aside"]
    assert line.workspace.get("model/新闻@latest").ref == model.ref
    promote(line.workspace, "新闻", model)
    assert (line.standings(), line.meant()) == (["former champion", "champion"], 2)


def test_a_plain_runs_model_stands_until_something_turns_it_down(line):
    model = line.month(on="tokens")
    assert (line.standings(), line.meant()) == (["champion", "accepted"], 2)
    line.add("evaluation", False, name="新闻-scores", model=model)
    assert line.meant() == 2
    evaluation = line.add("evaluation", False, model=model)
    assert (line.standings(), line.meant()) == (["champion", "refused"], 1)
    line.judge(evaluation, True)
    assert line.meant("model") == 2
    line.verdict(model, "refuse")
    line.verdict(model, "cannot tell")
    assert (line.standings(), line.meant()) == (["champion", "undecided"], 1)


def test_a_rollback_takes_what_was_continued_from_the_model_until_it_is_promoted_again(line):
    second = line.month()
    promote(line.workspace, "新闻", second)
    line.month(on="tokens", pretrained=line.add("pretrained", name="新闻-2", model=second))
    roll_back(line.workspace, "新闻")
    assert (line.standings(), line.meant()) == (["champion", "rolled back", "set aside"], 1)
    promote(line.workspace, "新闻", second)
    assert (line.standings(), line.meant()) == (["former champion", "champion", "accepted"], 3)


def test_a_drifted_corpus_takes_its_model_with_it_unless_that_is_promoted(line):
    model = line.month(on="tokens")
    earlier, _ = line.drift(passed=True), line.drift(passed=False)
    assert line.standings("corpus") == ["accepted", "drifted"]
    assert (line.meant("corpus", "tokens", "model", "embeddings"), line.meant("drift")) == (1, 2)
    promote(line.workspace, "新闻", model)
    assert (line.meant(), line.meant("corpus")) == (2, 1)
    line.add("embeddings", model=line.first, corpus=line.corpus)
    assert line.meant("embeddings") == 2
    line.judge(earlier, True)
    assert line.meant("corpus") == 2


def test_starting_another_line_from_a_refused_model_does_not_redeem_it(line):
    line.verdict(model := line.month(), "refuse")
    record(line.workspace, "other", Move.after(None, str(model.ref), "start"))
    assert (line.standings(), line.meant()) == (["champion", "refused"], 1)


def test_a_line_that_shares_a_model_has_its_own_word_on_it(line):
    model, workspace = line.month(on="tokens"), line.workspace
    for kind in ("model", "embeddings"):
        shared = workspace.get(f"{kind}/新闻@2").manifest.fingerprint
        line.judge(workspace.claim(kind, "other", shared), True)
    line.verdict(model, "refuse")
    assert line.meant() == 1
    assert str(workspace.get("embeddings/other").ref) == "embeddings/other@1"


def test_when_nothing_stands_the_error_says_why(line):
    line.verdict(line.month(), "refuse")
    line.judge(line.first, False)
    with pytest.raises(
        InputError, match=r"@2 is refused \(verdict/新闻@1.*@1 is refused \(its gate"
    ):
        line.workspace.get("model/新闻")


def test_damage_elsewhere_stops_no_rollback_or_export(line, ask, tmp_path):
    promote(line.workspace, "新闻", line.month())
    other = line.add("corpus", name="other").manifest
    line.workspace.store.write(f"manifests/corpus/{other.fingerprint}.json", b"{")
    assert ask(line.workspace, "rollback")[0] == 0
    assert ask(line.workspace, "export", "model/新闻", tmp_path / "out", "--json")[1]["champion"]


def test_gc_keeps_what_a_name_means(line):
    for _ in range(3):
        line.verdict(line.month(), "refuse")
    line.workspace.gc(delete=True)
    assert [each["ref"] for each in line.workspace.ls("embeddings", status="collected")] == [
        "embeddings/新闻@2",
        "embeddings/新闻@3",
    ]


def test_commands_say_what_they_pass_over_and_what_they_ship(line, ask, tmp_path):
    workspace = line.workspace
    line.verdict(line.month(), "refuse")
    assert re.search(r"model/新闻@2 +refused", ask(workspace, "ls")[1])
    assert [each["ref"] for each in workspace.ls("model", status="accepted")] == ["model/新闻@1"]
    assert (
        "means model/新闻@1, since model/新闻@2 is refused"
        in ask(workspace, "promote", "model/新闻")[1]
    )
    assert len(moves(workspace, "新闻")) == 1

    shipped = ask(workspace, "export", "model/新闻", tmp_path / "good", "--json")[1]
    assert (shipped["ref"], shipped["standing"]) == ("model/新闻@1", "champion")
    status, printed = ask(workspace, "export", "model/新闻@2", tmp_path / "bad")
    assert status == 0 and "Warning: model/新闻@2 is refused: verdict/新闻@1 refused it" in printed
    card = (tmp_path / "bad/README.md").read_text("utf-8")
    assert re.search(
        r"# 新闻\n\nStanding .* \*\*refused\*\* \(verdict.*\n\nA BERT model of 6", card
    )
    assert workspace.verify()["status"] == "ok"
