import pytest
from lxml import html

from danlu import InputError, Workspace
from danlu.formats.verdict import Comparison, Verdict
from danlu.kinds.ablation import Ablation
from danlu.storage import Judgement
from danlu.storage.champions import promote
from tasks.ablation.comparison import compare
from tests.histories import made


def page_of(workspace, folder):
    return html.parse(workspace.report(folder / "report.html")["path"]).getroot()


def test_the_page_stands_alone_and_text_stays_text(past, tmp_path):
    page = page_of(past.workspace, tmp_path)
    assert not page.xpath("//script | //b | //@onerror")
    assert "<script>alert(1)</script> </q><img src=x onerror=alert(2)> {{ 7 * 7 }}" in "".join(
        page.xpath("//q/text()")
    )
    targets = {f"#{each}" for each in page.xpath("//@id")}
    links = set(page.xpath("//@*[contains(name(), 'href')] | //@src"))
    assert len(links) > 10
    assert {link for link in links if not link.startswith("data:")} <= targets


def verdict(workspace, answer, loss=5.0):
    """Of model/news@2 against model/news@1."""
    comparison = Comparison(
        name="new text",
        subject="new text",
        metric="loss",
        examples=9,
        seeds=3,
        scores={"challenger": loss, "champion": 5.5},
        gain=9.1,
        interval=(8, 10),
        result="better",
        reason="",
    )
    models = {"challenger": "model/news@2", "champion": "model/news@1"}
    metrics = Verdict(answer=answer, reasons=["it is better"], models=models, champion_move=1,
                      comparisons=[comparison])  # fmt: skip
    inputs = {"model": workspace.get("model/news@2"), "champion": workspace.get("model/news@1")}
    return made(workspace, "verdict", "news", inputs, metrics.model_dump(mode="json"))


def texts(page, path):
    return [" ".join(" ".join(each.itertext()).split()) for each in page.xpath(path)]


def tiles(page):
    return texts(page, "//dl[@class='tiles']/div")


def scores_row(page, model):
    rows = texts(page, "//section[h2='Scores across versions']//tr")
    return next(row for row in rows if row.startswith(model))


def test_the_page_tells_of_the_whole_line(project, tmp_path):
    workspace = project.workspace
    verdict(workspace, "promote")
    workspace.gc(keep=0, delete=True)
    page = page_of(workspace, tmp_path)
    sections = ["Lineage", "Scores across versions", "Verdicts", "Champions", "Corpora", "Training"]
    assert page.xpath("//h2/text()") == [*sections, "Gates"]
    assert page.xpath("//svg//a[path[contains(@style, '#fff3cd')]]/@*") == ["#model:news:1"]
    # The verdict has moved no champion.
    assert scores_row(page, "model/news@2").startswith("model/news@2 undecided , collected 72.00")
    assert any(row.startswith("Dropped: near duplicate 1") for row in texts(page, "//tr"))
    assert "the <first>" in page.text_content()
    assert "+8.00 to +10.00" in page.text_content()


def test_an_evaluation_says_what_each_task_read(project, tmp_path):
    about = {"read": {"summary": "all: 9 from a.csv"}, "notes": ["passed over b.csv"]}
    made(project.workspace, "evaluation", "news", metrics={"details": {"topic": about, "old": {}}})
    told = page_of(project.workspace, tmp_path).text_content()
    assert "read all: 9 from a.csv" in told and "passed over b.csv" in told


def test_a_study_is_shown_with_its_line(project, tmp_path):
    workspace, variants = project.workspace, compare({"静态": [80, 81], "dynamic": [85, 86]}, True)
    measure = {"name": "topic", "higher_is_better": True, "baseline": 50, "variants": variants}
    metrics = {"study": "masking", "title": "Masking", "notes": [], "measures": [measure]}
    trial = {"seed 1": made(workspace, "model", "news.masking.dynamic")}
    made(
        workspace,
        "ablation",
        "news.masking",
        trial,
        metrics,
        files={"plot.svg": Ablation.model_validate(metrics).plot().decode()},
    )
    page = page_of(workspace, tmp_path)
    assert page.xpath("//h1/text()") == ["news"]
    (card,) = page.xpath("//details[.//img]")
    assert all(text in card.text_content() for text in ("静态", "85.50", "+5.00"))


def test_only_a_report_is_written_over(tmp_path):
    workspace = Workspace(tmp_path / "empty")
    for _ in range(2):
        assert "no artifacts" in page_of(workspace, tmp_path).text_content()
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(InputError, match="there already"):
        workspace.report(tmp_path / "notes.html")
    assert (tmp_path / "notes.html").read_text() == "mine"


def test_a_model_is_shown_with_its_latest_verdict(project, tmp_path):
    workspace = project.workspace
    first, _ = verdict(workspace, "cannot tell"), verdict(workspace, "refuse")
    page = page_of(workspace, tmp_path)
    assert "Last verdict refuse on model/news@2" in tiles(page)
    assert " refuse " in scores_row(page, "model/news@2")
    workspace.record_judgement(first, Judgement(key="again", findings=[]))
    page = page_of(workspace, tmp_path)
    assert "Last verdict cannot tell on model/news@2" in tiles(page)
    assert " cannot tell " in scores_row(page, "model/news@2")


def test_scores_that_were_asked_for_belong_to_the_line_of_their_model(project, tmp_path):
    workspace, scores = project.workspace, {"tasks": {"sentiment": {"accuracy": 61.5}}}
    made(workspace, "evaluation", "news-scores", {"model": workspace.get("model/news@1")}, scores)
    page = page_of(workspace, tmp_path)
    assert page.xpath("//h1/text()") == ["news"]
    assert "71.00 61.50" in scores_row(page, "model/news@1")
    assert page.xpath("//details[@id='evaluation:news-scores:1']")


def test_the_tiles_are_all_of_the_champion(project, tmp_path):
    workspace = project.workspace
    for number in (1, 2):
        promote(workspace, "news", workspace.get(f"model/news@{number}"))
        champion, documents, loss = tiles(page_of(workspace, tmp_path))
        kept = workspace.get(f"corpus/news@{number}").metrics["kept"]
        assert champion.startswith(f"Champion model/news@{number} since")
        assert documents.startswith(f"Training documents {kept} ")
        assert documents.endswith(f" in corpus/news@{number}")
        assert loss == f"Validation loss {8 - number} of model/news@{number}"
