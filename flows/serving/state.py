"""The state folder of `danlu serve`: Prefect's database, and the password that guards it."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from danlu.errors import InputError
from danlu.upkeep.servers import DATABASE

PASSWORD_FILE = "password"

_OWNER_ONLY = 0o600


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and its secrets private even if the folder is shared."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(folder.iterdir()):  # it lies beside a recipe, often in a repository
            (folder / ".gitignore").write_text("*\n")
        for secret in (*folder.glob(f"{DATABASE}*"), *folder.glob(PASSWORD_FILE)):
            secret.chmod(_OWNER_ONLY)
        lock = (folder / "lock").open("w")
    except OSError as error:
        fix = "choose another folder with --state"
        raise InputError(
            f"cannot keep a database here: {error.strerror}", str(folder), fix
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            fix = "give all the recipes to one, or choose another folder with --state"
            raise InputError("another `danlu serve` uses this database", str(folder), fix) from None
        yield


def kept_password(folder: Path) -> str:
    """Generated on first use. The folder must be locked."""
    file = folder / PASSWORD_FILE
    file.touch(_OWNER_ONLY)
    if not (password := file.read_text(errors="replace").strip()):
        password = f"danlu:{secrets.token_hex(16)}"
        file.write_text(f"{password}\n")
    return well_formed(password, str(file), "delete the file, and another is generated")


def well_formed(password: str, place: str, fix: str) -> str:
    if not (password.isascii() and password.isprintable() and all(password.partition(":"))):
        raise InputError("the password is not user:password, in ASCII", place, fix)
    return password
