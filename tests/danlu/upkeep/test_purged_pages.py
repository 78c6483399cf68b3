"""What a purge does to the text of Prefect's pages. The system tests do it to a server."""

from datetime import timedelta

import pytest

from danlu.display.blocks import Paragraph, Quote, Table
from danlu.display.markdown import render, text
from danlu.storage.purges import Purge, purges
from danlu.storage.records import now
from danlu.upkeep import servers
from danlu.upkeep.purge.pages import Censor, StoredValue, WhyRun
from danlu.views.artifact import artifact_page
from danlu.views.why import Controls, why_answer
from tests.histories import CHINESE, STORY
from tests.tasks.corpus.growing import page as other_text

BEFORE = now()
WORDS = STORY.split()


@pytest.fixture(scope="module")
def censor_after(past, tmp_path_factory):
    """Makes a new censor. `past` itself stays as it was before the purges."""
    workspace = past.copy_to(tmp_path_factory.mktemp("purged")).workspace
    for document in ("story", "中文", "<b>hostile</b>"):
        workspace.purge(document, delete=True)
    return lambda: Censor(purges(workspace))


def quotation(source, words):
    return render([Quote(words, source)])


def blanked(censor, value, created=BEFORE):
    return censor.blanked([StoredValue(created, value)])[0]


def test_a_page_loses_the_lines_that_quote_it_and_no_other(past, censor_after):
    before = render(artifact_page(past.workspace.get("corpus/news"), past.workspace))
    after = blanked(censor_after(), before)
    assert WORDS[2] in before and WORDS[2] not in after
    assert "alert" in before and "alert" not in after
    changed = [a for b, a in zip(before.split("\n"), after.split("\n"), strict=True) if a != b]
    assert set(changed) == {"> [purged]"}


@pytest.mark.parametrize(
    ("held", "left"),
    [
        (
            render([Table([["7", CHINESE[20:40]]], ["a", "b"])]),
            "| a | b |\n| :-- | :-- |\n| 7 | [purged] |",
        ),
        (
            f"Refused:\n{WORDS[3]} {WORDS[4]}\n{' '.join(WORDS[5:12])}",
            "Refused:\n[purged]\n[purged]",
        ),
        (repr("\n".join(WORDS[40:50])), "[purged]"),
        (f"- {text(' '.join(WORDS[9:20]).upper()[2:-2])}…", "- [purged]"),
        (render([Quote("Its opening", "anthology"), Paragraph("Rest")]), "> [purged]\n\nRest"),
        (
            {"related": [{"name": CHINESE[:30]}], "n": 1},
            {"related": [{"name": "[purged]"}], "n": 1},
        ),
    ],
    ids=["cell", "wrapped", "repr", "cut", "copy", "event"],
)
def test_a_quotation_is_known_however_it_is_set(censor_after, held, left):
    assert blanked(censor_after(), held) == left


def test_a_shared_phrase_and_a_later_use_of_the_id_stay(censor_after):
    phrase = quotation("other", f"{other_text(1, 9)} {' '.join(WORDS[:6])} {other_text(2, 9)}")
    assert blanked(censor_after(), phrase) == phrase
    later = quotation("story", "Another text")
    assert blanked(censor_after(), later, now() + timedelta(days=1)) == later


def test_a_page_from_just_before_the_purge_is_blanked_though_its_clock_was_ahead():
    purge = Purge(query="short", threshold=0.8, traces=[], digests=[], ids=["short"], urls=[])
    held, dated = quotation("short", "Call me"), purge.created + timedelta(seconds=8)
    assert blanked(Censor([purge]), held, dated) == "> [purged]"


@pytest.mark.parametrize(
    ("subject", "found", "subject_stays", "answer_stays"),
    [
        (" ".join(WORDS[10:14]), "story", False, False),  # too short to know but by its answer
        (CHINESE[10:17], "nothing at all", False, True),
        ("story", "story", True, False),
        (other_text(3, 30), "jan-3", True, True),
    ],
    ids=["phrase", "unanswered", "id", "another"],
)
def test_a_question_is_blanked_wherever_it_was_copied(
    past, censor_after, subject, found, subject_stays, answer_stays
):
    name, title, answer = (
        f"news: why {subject}",
        f"why {subject}",
        render(why_answer(past.workspace.why(found), Controls("", ""))),
    )
    censor = censor_after()
    censor.learn([WhyRun(BEFORE, name, subject, [(title, answer)])])
    left = subject if subject_stays else "[purged]"
    assert blanked(censor, [{"subject": subject}, name, title, f"Beginning {name!r}", answer]) == [
        {"subject": left},
        f"news: why {left}",
        f"why {left}",
        f"Beginning 'news: why {left}'",
        answer if answer_stays else "[purged]",
    ]


def test_a_text_too_short_for_a_trace_goes_by_its_id():
    purge = Purge(query="a_b", threshold=0.8, traces=[], digests=[], ids=["a_b"], urls=[])
    held = render([Quote("Call 555 0100", "a_b"), Quote("Call me", "c")])
    assert blanked(Censor([purge]), held) == "> [purged]\n\n" + quotation("c", "Call me")


def test_a_database_that_was_not_reached_is_named(project, tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    servers.register(project.workspace, state)
    assert str(state) not in str(project.workspace.purge("story"))  # it has no database
    (state / servers.DATABASE).write_text("not SQLite's")
    copy = project.copy_to(tmp_path_factory.mktemp("copy"))
    for workspace, why in ((project.workspace, "not a database"), (copy.workspace, "until")):
        purged = workspace.purge("story", delete=True)
        assert purged["servers"] == []
        assert str(state) in purged["out_of_reach"][0] and why in purged["out_of_reach"][0]
