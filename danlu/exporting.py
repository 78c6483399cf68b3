"""Artifacts in the forms that other tools read."""

import gzip
import json
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from danlu import progress
from danlu.errors import DanluError, InputError
from danlu.formats.model import CARD, FOLDER
from danlu.io.store import Store
from danlu.kinds import kind_of
from danlu.lineage.marks import PURGE_WARNING, SAW_PURGED
from danlu.lineage.standing import Marks
from danlu.storage import Artifact

_OTHER_FORMATS = (".bz2", ".csv", ".parquet", ".tsv", ".xz", ".zip", ".zst")
_TITLE = re.compile("^# .*", re.MULTILINE)
# By model type. The cards of 0.1.0 began with the method's name in its place.
_OPENINGS = {"bert": "A BERT", "roberta": "A RoBERTa", "xlm-roberta": "An XLM-RoBERTa",
             "mpnet": "An MPNet", "bart": "A BART"}  # fmt: skip
_OPENING = re.compile(r"^A \w+(?= model of )", re.MULTILINE)


def export(
    artifact: Artifact,
    path: Path,
    dropped: bool = False,
    force: bool = False,
    marks: Marks | None = None,
    convert: Callable[[Path], None] = lambda folder: None,
) -> int:
    """Writes a corpus as JSON Lines, or a model or tokenizer as a Hugging Face folder.

    Returns the number of lines or files. What is at `path` stays as it is unless all goes well.
    `marks` go on a model's card, and `convert` may rewrite its folder before that is in place.
    """
    if not dropped:  # a ledger is never collected
        artifact.require_files()
    kind = kind_of(artifact.ref.kind)
    if dropped and kind.export_as != "lines":
        raise InputError("only a corpus has drops", str(artifact.ref), "leave out --dropped")
    if not kind.export_as:
        fix = "export a corpus, a tokenizer or a model; `danlu show` says where its files are"
        raise InputError(f"{artifact.ref} has no form to export", fix=fix)
    _require_room(path, kind.export_as == "lines", force)
    with _scratch_beside(path) as scratch:
        if kind.export_as == "folder":
            _copy_folder(artifact, scratch, marks if kind.has_card else None)
            convert(scratch / FOLDER)
            return _move_files(scratch / FOLDER, path)
        count = _write_lines(kind.exported_rows(artifact, dropped), scratch / path.name)
        (scratch / path.name).replace(path)
        return count


def _require_room(path: Path, is_file: bool, force: bool) -> None:
    if is_file and path.suffix in _OTHER_FORMATS:
        fix = "end the name in .jsonl or .jsonl.gz"
        raise InputError("a corpus is exported as JSON Lines", str(path), fix)
    if not path.exists():
        return
    if not (path.is_file() if is_file else path.is_dir()):
        wanted = "a plain file, such as corpus.jsonl" if is_file else "a folder"
        raise InputError(f"this export is {wanted}", str(path), "choose another path")
    is_empty = path.stat().st_size == 0 if is_file else not any(path.iterdir())
    if not is_empty and not force:
        raise InputError("something is there already", str(path), "choose another path, or --force")


@contextmanager
def _scratch_beside(path: Path) -> Iterator[Path]:
    """On the same file system, which an existing folder's parent may not be."""
    folder = path if path.is_dir() else path.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=folder, prefix=".danlu-")
    except OSError as error:
        raise InputError(f"cannot write here: {error}", str(path), "choose another path") from error
    with scratch:
        yield Path(scratch.name)


def _copy_folder(artifact: Artifact, scratch: Path, marks: Marks | None) -> None:
    files = [name for name in artifact.manifest.files if name.startswith(f"{FOLDER}/")]
    for name in files:
        artifact.store.download(name, scratch / name)
        if Store(str(scratch)).checksum(name) != artifact.manifest.files[name]:
            raise DanluError("a file does not match its checksum", artifact.store.locate(name))
    if marks and CARD in files:
        card = scratch / CARD
        card.write_text(_as_of_today(card.read_text("utf-8"), artifact, marks), "utf-8")


def _move_files(folder: Path, path: Path) -> int:
    names = Store(str(folder)).walk()
    for name in names:
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).replace(path / name)
    if others := sorted(set(Store(str(path)).walk()) - set(names)):
        progress.say(f"Left in the folder, and not part of this export: {', '.join(others[:5])}")
    return len(names)


def _as_of_today(card: str, artifact: Artifact, marks: Marks) -> str:
    """A stored card was written before any gate or verdict had spoken."""
    told = f"Standing of `{artifact.ref}` when exported on {date.today()}: **{marks['standing']}**"
    told += f" ({marks['standing_reason']})." if marks["standing_reason"] else "."
    if marks["saw_purged_text"]:
        told += f"\n\nIt **{SAW_PURGED}**: {PURGE_WARNING}."
    if opening := _OPENINGS.get(artifact.manifest.settings.get("shape", {}).get("model_type")):
        card = _OPENING.sub(opening, card, count=1)
    return _TITLE.sub(lambda title: f"{title[0]}\n\n{told}", card, count=1)


def _write_lines(rows: Iterable[Mapping[str, object]], path: Path) -> int:
    count = 0
    with gzip.open(path, "wb", 6) if path.suffix == ".gz" else path.open("wb") as stream:
        for row in rows:
            stream.write(json_line(row))
            count += 1
    return count


def json_line(row: Mapping[str, object]) -> bytes:
    line = json.dumps(row, ensure_ascii=False)
    # JSON allows these bare, but many readers of lines would break the record at them.
    for separator in "\x85\u2028\u2029":
        line = line.replace(separator, f"\\u{ord(separator):04x}")
    return line.encode() + b"\n"
