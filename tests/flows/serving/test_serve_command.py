"""What `danlu serve` refuses and prepares before it starts a server."""

import fcntl
import socket

import pytest

from flows.serving.hosting import ServerOptions, locked_state, stored_password
from tests.command import RECIPE, danlu


@pytest.fixture
def serve(tmp_path):
    (tmp_path / "recipe.yaml").write_text(RECIPE)
    (tmp_path / "same.yaml").write_text(RECIPE)

    def refusal(*words, **environment):
        ran = danlu("serve", "recipe.yaml", *words, "--json", cwd=tmp_path, **environment)
        assert ran.status == 2, ran.stderr
        assert "Traceback" not in ran.stderr
        return ran.stderr

    return refusal


def test_a_busy_port_is_named(serve):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert f"port {port} of 127.0.0.1 is in use" in serve("--port", port)


def test_a_malformed_password_is_refused_and_not_shown(serve, tmp_path):
    given = serve("--port", 0, PREFECT_API_AUTH_STRING="hunter2:")
    (tmp_path / ".danlu-serve").mkdir()
    (tmp_path / ".danlu-serve/password").write_text("hunter2\n")
    for told in (given, serve("--port", 0, PREFECT_API_AUTH_STRING="")):
        assert "not user:password" in told
        assert "hunter2" not in told


def test_each_folder_keeps_a_password_of_its_own_from_other_accounts(tmp_path):
    def password_of(folder):
        options = ServerOptions("127.0.0.1", 0, folder)
        with locked_state(options):
            return stored_password(options.password_file)

    (shared := tmp_path / "shared").mkdir()
    for name in ("prefect.db", "prefect.db-wal", "notes.txt"):
        (shared / name).touch()
        (shared / name).chmod(0o644)
    assert password_of(shared) == password_of(shared) != password_of(tmp_path / "new")
    private = {each.name for each in shared.iterdir() if not each.stat().st_mode & 0o077}
    assert private - {"lock"} == {"password", "prefect.db", "prefect.db-wal"}


def test_two_servers_cannot_share_a_database(serve, tmp_path):
    (tmp_path / ".danlu-serve").mkdir()
    with (tmp_path / ".danlu-serve/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "another `danlu serve`" in serve("--port", 0)


def test_two_recipes_cannot_share_a_name(serve):
    assert "two recipes are named `tiny`" in serve("same.yaml")


def test_a_port_is_not_for_the_users_own_server(serve):
    assert "--port is for" in serve("--port", 0, PREFECT_API_URL="http://127.0.0.1:1/api")
