import bz2
import gzip
import io
import json
import lzma
import tarfile
import tracemalloc
import zipfile

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from danlu.errors import InputError
from danlu.io import compression
from danlu.recipe.sources import Source
from tasks.corpus.readers.entries import entries_of
from tests.support import prose

TEXTS = [prose(seed, sentences=2) for seed in range(30)]
LINES = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS).encode()


def tarred(members, **options):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", **options) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return out.getvalue()


def zipped(members):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


CODECS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstandard.compress}
PACKERS = CODECS | {
    "zip": lambda content: zipped({"inner": content}),
    "tar": lambda content: tarred({"inner": content}),
}


@given(st.lists(st.sampled_from(sorted(PACKERS)), max_size=4))
def test_any_layers_are_known_by_content(files, layers):
    content = LINES
    for layer in layers:
        content = PACKERS[layer](content)
    assert files.texts("nameless", content) == TEXTS


@pytest.mark.parametrize("codec", CODECS)
def test_streams_joined_end_to_end_are_all_read(files, codec):
    assert files.texts("joined", CODECS[codec](LINES) * 2) == TEXTS * 2


@given(st.sampled_from([*CODECS, "zip"]), st.floats(0, 1, exclude_max=True))
def test_a_truncated_archive_is_never_a_shorter_corpus(files, suffix, share):
    content = PACKERS[suffix](LINES)
    with pytest.raises(InputError, match="truncated"):
        files.read(f"cut.jsonl.{suffix}", content[: int(share * len(content))])


@pytest.mark.parametrize("length", [100, 512, 700, 1024, 1100, 1536, 2048])
def test_a_truncated_tar_is_refused_even_between_members(files, length):
    with pytest.raises(InputError, match="truncated"):
        files.read("cut.tar", tarred({"a.txt": b"a" * 400, "b.txt": b"b" * 400})[:length])


def test_a_wrong_checksum_after_the_last_member_is_noticed(files):
    content = bytearray(gzip.compress(tarred({"a.jsonl": LINES}) + bytes(10**6)))
    content[-6] ^= 1
    with pytest.raises(InputError, match="corrupt"):
        files.read("bad.tar.gz", bytes(content))


@pytest.mark.parametrize("codec", ["bz2", "xz"])
def test_a_damaged_later_stream_is_not_taken_for_the_end(files, codec):
    whole = CODECS[codec](LINES)
    with pytest.raises(InputError, match="corrupt"):
        files.read("two", whole + whole[:20] + bytes(20) + whole[40:])


def test_an_error_page_under_an_archives_name_is_refused(files):
    with pytest.raises(InputError, match="not the archive that its name says"):
        files.read("dump.jsonl.gz", "<html><body>404 Not Found</body></html>")


def test_zstd_may_need_a_window_of_two_gibibytes(files):
    parameters = zstandard.ZstdCompressionParameters(window_log=31)
    writer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    assert files.texts("wide.zst", writer.compress(LINES) + writer.flush()) == TEXTS


@pytest.mark.parametrize("pack", [tarred, zipped])
def test_every_member_has_a_fate_and_a_position(files, pack):
    members = {
        "../新闻.txt": "你好，世界。".encode("gbk"),
        "a.jsonl.gz": gzip.compress(b'\n{"text": "one"}\n'),
        "README.md": b"About this data",
        "logo.png": b"\x89PNG\r\n\x1a\n" + bytes(range(32)),
        "__MACOSX/._a.jsonl": b"\x00\x05",
    }
    records = files.read("mixed", pack(members))
    assert [(record.position, record.reason or record.text) for record in records] == [
        ("../新闻.txt", "你好，世界。"),
        ("a.jsonl.gz, line 2", "one"),
        ("README.md", "paperwork"),
        ("logo.png", "not_text"),
    ]


def test_member_names_from_chinese_windows_are_readable(files):
    content = tarred({"全集/故乡.txt": b"text"}, encoding="gbk", format=tarfile.GNU_FORMAT)
    assert files.read("gbk.tar", content)[0].position == "全集/故乡.txt"


def test_nesting_is_limited(files):
    content = LINES
    for _ in range(5):
        content = gzip.compress(content)
    with pytest.raises(InputError, match="limit of 4 layers"):
        files.read("deep.gz", content)


@pytest.mark.parametrize("layer", ["gz", "bz2", "zst", "zip"])
def test_expansion_is_limited_until_the_source_allows_it(files, monkeypatch, layer):
    monkeypatch.setattr(compression, "FREE_BYTES", 10**5)
    content = PACKERS[layer](b"a" * 10**6)
    with pytest.raises(InputError, match="max_expansion"):
        files.read("bomb", content)
    assert files.texts("bomb", content, max_expansion=10**6) == ["a" * 10**6]


@pytest.mark.parametrize("layer", ["gz", "zip"])
def test_a_bomb_is_refused_before_its_records_are_parsed(files, layer):
    path = files.write("bomb", PACKERS[layer](b"\n" * 70 * 10**6))
    with pytest.raises(InputError, match="max_expansion"):
        parsed = 0
        for entry in entries_of(str(path), Source(name="test", path=str(path))):
            for _ in entry.lines():
                parsed += 1
                assert parsed < 10**7


def test_an_oversized_line_is_never_held_whole(files):
    path = files.write("long.jsonl.gz", gzip.compress(b"a" * 40 * 10**6 + b"\n" + LINES, 1))
    tracemalloc.start()
    records = files.records(path, max_record_bytes=10**5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [record.reason or record.text for record in records] == ["bad_record", *TEXTS]
    assert peak < 8 * 10**6
