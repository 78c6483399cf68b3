import pytest

from danlu.recipe.sources import Source
from danlu.storage import SourceFile
from tasks.corpus.readers.files import read_records
from tasks.corpus.readers.surveys import describe


class Files:
    """Writes a file into a source's folder and reads it back."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, name, content, **keys):
        return self.records(self.write(name, content), **keys)

    def texts(self, name, content, **keys):
        """The text of each record, or its reason if it has one."""
        return [record.reason or record.text for record in self.read(name, content, **keys)]

    def records(self, path, /, **keys):
        return list(read_records(*_in_source(path, keys)))

    def describe(self, name, content, **keys):
        return describe(*_in_source(self.write(name, content), keys))


def _in_source(path, keys):
    file = SourceFile(name=path.name, location=str(path), size=path.stat().st_size, sha256="")
    return file, Source(**{"name": "test", "path": str(path.parent), **keys})


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("source"))
