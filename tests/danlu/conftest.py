import json

import pytest

from danlu_cli.main import main
from tests.histories import two_months
from tests.released.json_keys import require_released_keys


@pytest.fixture(scope="session")
def past(tmp_path_factory):
    """For tests that only read."""
    return two_months(tmp_path_factory.mktemp("past"))


@pytest.fixture
def project(past, tmp_path):
    return past.copy_to(tmp_path)


@pytest.fixture
def ask(capsys):
    """Calls a command, and gives its exit status and what it printed, as JSON if asked."""

    def call(workspace, *words):
        status = main([*map(str, words), "--workspace", workspace.store.url])
        printed = capsys.readouterr()
        if "--json" in words:
            return status, require_released_keys(words, json.loads(printed.out))
        return status, printed.out + printed.err

    return call
