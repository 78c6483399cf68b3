"""Sources on a real S3 server, in the formats that stream and in those that seek."""

import gzip
import io
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq

from danlu.io.store import Store
from danlu.recipe.sources import Source
from danlu.storage.sources import ChecksumMemo
from danlu.workspace import Workspace
from tasks.corpus.readers.files import read_records
from tasks.corpus.sources import source_files


def test_files_on_s3_are_read_as_local_ones_are(s3_bucket, tmp_path):
    table, archive = io.BytesIO(), io.BytesIO()
    pq.write_table(pa.table({"text": ["from Parquet"]}), table)
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("故乡.txt", "深冬时节，我回到了故乡。".encode("gbk"))
    store = Store(f"{s3_bucket}/[2024] 新闻")
    store.write("a.jsonl.gz", gzip.compress(b'{"text": "from JSON Lines"}\n'))
    store.write("b.parquet", table.getvalue())
    store.write("c.zip", archive.getvalue())

    source = Source(name="news", path=store.url)
    files = source_files(source, ChecksumMemo(Workspace(str(tmp_path)), "test"), "path")["news"]
    texts = [record.text for file in files for record in read_records(file, source)]
    assert texts == ["from JSON Lines", "from Parquet", "深冬时节，我回到了故乡。"]
