"""One decision for a source's files: at once, in doubt, and when next month's file comes."""

import textwrap

import pytest

from danlu.errors import InputError
from tasks.corpus.readers.reader import Guess
from tasks.corpus.readers.surveys import Ballot, decide
from tasks.corpus.stage import CorpusStage
from tests.support import make_recipe, prose, runner_for
from tests.tasks.retrain.support import HERE

STORIES = [prose(seed, sentences=3) for seed in range(700)]
WRAPPED = textwrap.fill(" ".join(STORIES[:60]), 120)


def lines(count, start=0, between="\n"):
    return between.join(STORIES[start : start + count]) + "\n"


def recipe_for(folder, files, **keys):
    (folder / "text").mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"text/{name}.txt").write_text(content)
    source = {"name": "text", "path": str(folder / "text"), **keys}
    return make_recipe(folder, corpus={"sources": [source], "filters": "none"})


def layout_of(recipe):
    settings = runner_for(CorpusStage, recipe).decide({}).order.settings
    return settings["sources"]["text"].get("guessed", {}).get("layout")


def records_built(recipe):
    corpus = runner_for(CorpusStage, recipe).materialise({}, HERE).artifact
    assert corpus.status == "accepted"
    return corpus.metrics["records"]


@pytest.mark.parametrize(
    ("files", "layout"),
    [
        ({"wrapped": WRAPPED}, "file"),
        ({"quoted": "".join(f'"{story}"\n' for story in STORIES[:200])}, "line"),
        ({"short": lines(12, 0, "\n\n"), "long": lines(50, 12, "\n\n")}, "file"),
        ({"busy": lines(300), "quiet": lines(3, 300)}, "line"),
        ({"titled": "On tea\n" + lines(60)}, "file"),
        ({"header": "text\n" + lines(300)}, "line"),
        ({"outlier": lines(150), **{n: lines(8, 8 * n) for n in range(40)}}, "file"),
        (
            {"small": lines(200), "indented": "\u3000\u3000他走了很远的路，到了家。\n" * 9000},
            "line",
        ),
        ({"book": textwrap.fill(" ".join(STORIES)), "list": lines(600)}, None),
    ],
    ids=lambda value: "-".join(map(str, [*value][:2])) if isinstance(value, dict) else value,
)
def test_the_files_of_a_source_get_one_layout_or_each_has_only_one(tmp_path, files, layout):
    assert layout_of(recipe_for(tmp_path, files)) == layout


def test_a_source_in_doubt_is_refused_with_the_choices_and_the_key_settles_it(tmp_path):
    days = {day: lines(50, 10 * day) for day in range(5)}
    with pytest.raises(InputError, match="set `layout: line` or `layout: file`"):
        layout_of(recipe_for(tmp_path, days))
    assert records_built(recipe_for(tmp_path, days, layout="line")) == 250


def test_one_collection_does_not_cut_many_articles_into_lines(tmp_path):
    files = {"list": lines(600), **{n: lines(8, 8 * n) for n in range(20)}}
    with pytest.raises(InputError, match=r"no one `layout` .* list\.txt looks like `layout: line`"):
        layout_of(recipe_for(tmp_path, files))


@pytest.mark.parametrize("count", [150, 600])
def test_a_new_file_does_not_change_how_the_old_ones_are_read(tmp_path, count):
    assert records_built(recipe_for(tmp_path, {"jan": lines(4), "feb": lines(4, 6)})) == 2
    with pytest.raises(InputError, match=r"`layout: file` was guessed .* like `layout: line`"):
        layout_of(recipe_for(tmp_path, {"mar": lines(count, 12)}))


def test_a_guess_outlasts_a_doubt_and_the_old_files_are_not_read_again(tmp_path):
    assert records_built(recipe_for(tmp_path, {"jan": lines(110)})) == 110
    recipe = recipe_for(tmp_path, {day: lines(40, 110 + 40 * day) for day in range(8)})
    corpus = runner_for(CorpusStage, recipe).materialise({}, HERE).artifact
    assert (corpus.metrics["records"], corpus.metrics["files_reused"]) == (430, 1)


def test_a_key_is_checked_if_init_guessed_it_and_obeyed_if_not(tmp_path):
    files = {"jan": lines(6), "feb": lines(600, 6)}
    with pytest.raises(InputError, match=r"(?s)this file looks like `layout: line`.*feb\.txt"):
        layout_of(recipe_for(tmp_path, files, layout="file", guessed="layout"))
    assert records_built(recipe_for(tmp_path, files, layout="file")) == 2


def test_a_file_outside_the_sample_is_checked_as_it_is_read(files):
    with pytest.raises(InputError, match="`layout: line` was guessed"):
        files.read("a.txt", WRAPPED, layout="line", guessed=["layout"])


def test_files_that_name_their_own_fields_may_differ_unless_one_is_in_doubt():
    def ballot(*likely):
        return Ballot(Guess("text_field", likely, named=True), 100, "a.csv")

    assert decide([ballot("text"), ballot("content")], "") is None
    assert decide([ballot("body"), ballot("summary", "body")], "").values == ("body",)
    with pytest.raises(InputError, match="no one `text_field`"):
        decide([ballot("text"), ballot("question", "answer")], "")


def test_a_file_that_is_written_again_keeps_its_layout(tmp_path):
    assert records_built(recipe_for(tmp_path, {"log": lines(110)})) == 110
    assert layout_of(recipe_for(tmp_path, {"log": lines(30, 110)})) == "line"
