import math
from xml.etree import ElementTree

import pytest
from lxml import html

from danlu import InputError, Workspace
from danlu.formats.verdict import Comparison, Verdict
from danlu.report.charts import line_chart
from tasks.ablation import pages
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
    links = set(page.xpath("//@href | //@src"))
    assert len(links) > 10
    assert {link for link in links if not link.startswith("data:")} <= targets


def test_the_page_tells_of_the_whole_line(project, tmp_path):
    workspace = project.workspace
    scores = {"challenger": 5.0, "champion": 5.5}
    comparison = Comparison(
        name="new text",
        subject="new text",
        metric="loss",
        examples=9,
        seeds=3,
        scores=scores,
        gain=9.1,
        interval=(8, 10),
        result="better",
        reason="",
    )
    models = {"challenger": "model/news@2", "champion": "model/news@1"}
    verdict = Verdict(answer="promote", reasons=["it is better"], models=models, champion_move=1,
                      comparisons=[comparison])  # fmt: skip
    inputs = {"model": workspace.get("model/news@2"), "champion": workspace.get("model/news@1")}
    made(workspace, "verdict", "news", inputs, verdict.model_dump(mode="json"))
    workspace.gc(keep=0, delete=True)
    page = page_of(workspace, tmp_path)
    sections = ["Lineage", "Scores across versions", "Verdicts", "Champions", "Corpora", "Training"]
    assert page.xpath("//h2/text()") == [*sections, "Gates"]
    assert page.xpath("//a[@class='box champion']/title/text()") == ["model/news@1"]
    rows = [" ".join(row.text_content().split()) for row in page.xpath("//tr")]
    ending = "72.00 undecided collected"  # the verdict has moved no champion
    assert any(row.startswith("model/news@2") and row.endswith(ending) for row in rows)
    assert any(row.startswith("near duplicate 1") for row in rows)
    assert "the <first>" in page.text_content()
    assert "+8.00 to +10.00" in page.text_content()


def test_an_evaluation_says_what_each_task_read(project, tmp_path):
    about = {"read": {"summary": "all: 9 from a.csv"}, "notes": ["passed over b.csv"]}
    made(project.workspace, "evaluation", "news", metrics={"details": {"topic": about, "old": {}}})
    told = page_of(project.workspace, tmp_path).text_content()
    assert "topic read all: 9 from a.csv; passed over b.csv" in told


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
        files={"plot.svg": pages.plot(metrics)},
    )
    page = page_of(workspace, tmp_path)
    assert page.xpath("//h1/text()") == ["news"]
    (card,) = page.xpath("//details[img]")
    assert all(text in card.text_content() for text in ("静态", "85.50", "+5.00"))


def test_only_a_report_is_written_over(tmp_path):
    workspace = Workspace(tmp_path / "empty")
    for _ in range(2):
        assert "no artifacts" in page_of(workspace, tmp_path).text_content()
    (tmp_path / "notes.html").write_text("mine")
    with pytest.raises(InputError, match="there already"):
        workspace.report(tmp_path / "notes.html")
    assert (tmp_path / "notes.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("points", "drawn"),
    [
        ([], 0),
        ([(1, 0)], 1),
        ([(1, 2), (2, math.nan), (3, 2)], 2),
        ([(n, n) for n in range(900)], 300),
    ],
)
def test_a_chart_is_well_formed_whatever_its_points(points, drawn):
    chart = ElementTree.fromstring(line_chart({'<损失> & "\x00"': points}, "a < b"))
    lines = [each.get("points").split() for each in chart.findall("{*}polyline")]
    assert sum(map(len, lines)) == drawn
    assert all(0 <= float(x) <= 560 for line in lines for pair in line for x in pair.split(","))
