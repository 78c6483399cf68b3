import pytest

from tests.tasks.retrain.support import after_first_month, after_promotion


@pytest.fixture
def first_month(tmp_path_factory):
    """A line with one month of text, whose first model is its champion. It is shared."""
    return after_first_month(tmp_path_factory.getbasetemp())


@pytest.fixture
def promoted(tmp_path_factory):
    """The same line after a second month, and the report of its retrain. It is shared."""
    return after_promotion(tmp_path_factory.getbasetemp())


@pytest.fixture
def project(first_month, tmp_path):
    """A copy of `first_month` that a test may change."""
    return first_month.copy(tmp_path)
