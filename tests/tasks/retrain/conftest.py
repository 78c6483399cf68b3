import pytest

from tests.tasks.retrain.support import Project, stories


@pytest.fixture(scope="session")
def first_month(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("monthly"))
    project.add("01", stories(0, 100))
    project.run()
    return project


@pytest.fixture(scope="session")
def promoted(first_month, tmp_path_factory):
    """The same line after a second month, and the report of its retrain."""
    project = first_month.copy(tmp_path_factory.mktemp("promoted"))
    project.add("02", stories(100, 100))
    return project, project.retrain()


@pytest.fixture
def project(first_month, tmp_path):
    """A line with one month of text, whose first model is its champion."""
    return first_month.copy(tmp_path)
