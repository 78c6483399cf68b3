from danlu import Workspace
from tests.histories import made
from tests.system.serving import browser_page

WIDTH = 390


def test_on_a_phone_every_score_is_in_sight(tmp_path):
    workspace = Workspace(tmp_path / "workspace")
    workspace.initialise()
    model = made(workspace, "model", "news", metrics={"validation_loss": 5.25, "tokens": 10**9})
    scores = {f"a-long-task-{n}": {"accuracy": 70.5 + n} for n in range(4)}
    made(workspace, "evaluation", "news", {"model": model}, {"tasks": scores})
    report = workspace.report(tmp_path / "report.html")["path"]
    with browser_page() as page:
        page.set_viewport_size({"width": WIDTH, "height": 800})
        page.goto(f"file://{report}")
        table = page.locator("section", has=page.locator("> h2", has_text="Scores across"))
        for score in ("70.50", "73.50", "5.25"):
            box = table.locator("td", has_text=score).bounding_box()
            assert 0 <= box["x"] < box["x"] + box["width"] <= WIDTH
        assert page.evaluate("document.documentElement.scrollWidth") <= WIDTH
