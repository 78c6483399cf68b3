"""`why` from the look-up form, in a corpus of more than 50 MB as stored."""

import base64
import random

import pytest
import yaml

from tests.histories import FEBRUARY, JANUARY, STORY, Project
from tests.system.serving import Serving, browser_page, wait_for
from tests.webhooks import running_webhook

MARKUP = "<img src=/b.png> **z** 丹炉 ![x](/a.png)"


@pytest.fixture
def serving(tmp_path):
    project, noise = Project(tmp_path), random.Random(0).randbytes
    project.add("01", JANUARY)
    project.add("02", [{"text": base64.b64encode(noise(60_000)).decode()} for _ in range(900)])
    marked = {"id": "marked", "text": f"{STORY} {MARKUP}"}
    project.add("03", [*FEBRUARY, marked])
    assert project.run().artifact.size > 50e6
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(project.keys))
    with running_webhook() as hook:
        server = Serving(tmp_path, hook, "recipe.yaml")
        server.start()
        yield server
        server.stop()


def test_a_phrase_of_a_dropped_document_is_found_from_the_form(serving):
    with browser_page() as page:
        page.goto(serving.ui)
        page.locator("input[type=password]").fill(serving.password)
        page.get_by_role("button", name="Login").click()
        page.get_by_role("link", name="Deployments").first.wait_for()
        deployment = serving.deployment("lookup", "news")["id"]
        page.goto(f"{serving.ui}/v2/deployments/deployment/{deployment}/run")
        page.get_by_label("Question").click()
        page.get_by_role("option", name="why").click()
        page.get_by_label("Subject").fill("z 丹炉")
        page.get_by_label("Limit").fill("3")
        page.get_by_role("button", name="Submit").click()
        [run] = wait_for(lambda: serving.runs("lookup", "news"))
        assert run["parameters"]["limit"] == 3
        assert serving.ended(run["id"])["name"] == "Completed", serving.logged(run["id"])

        page.goto(f"{serving.ui}/v2/artifacts/artifact/{serving.page_id(run['id'], 'answer')}")
        answer = page.get_by_test_id("markdown-display")
        answer.locator("blockquote").wait_for()
        assert answer.inner_text().startswith("Found word for word.")
        assert "dropped as near duplicate" in answer.inner_text()
        assert "<img src=/b.png> **«z** 丹炉» ![x](/a.png)" in answer.inner_text()
        assert answer.locator("blockquote strong").inner_text() == "z** 丹炉"
        assert answer.locator("img, a").count() == 0
