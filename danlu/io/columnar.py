"""Parquet and Arrow files, a row at a time, with Hugging Face's class labels as their names."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import SEEK_END, BufferedIOBase
from itertools import count
from typing import IO, Any

from danlu.io.compression import Unpacker, refusing_damage
from danlu.io.tables import Item

_BATCH_ROWS = 256
_ARROW_FILE, _ARROW_MESSAGE = b"ARROW1\0\0", b"\xff\xff\xff\xff"
_FRAME_MAGICS = (0x184D2204, 0xFD2FB528)  # of LZ4 and zstd


def is_parquet(head: bytes, suffix: str = "") -> bool:
    return head.startswith(b"PAR1\x15") or suffix in (".parquet", ".pq")


def is_arrow(head: bytes, suffix: str = "") -> bool:
    is_stream = head.startswith(_ARROW_MESSAGE) and head[7:12] == b"\0\x10\0\0\0"
    return is_stream or head.startswith(_ARROW_FILE) or suffix in (".arrow", ".arrows", ".feather")


def parquet_items(
    file: IO[bytes], place: str, max_expansion: int, wanted: Callable[[str], bool] | None = None
) -> Iterator[Item]:
    """Yields the rows of a Parquet file, of which only the `wanted` columns are read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    def admitted(batch: Any) -> Any:
        admit(sum(map(_decoded_size, batch.columns)))
        return batch

    with refusing_damage(place, pa.ArrowException):
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        groups = map(parquet.metadata.row_group, range(parquet.metadata.num_row_groups))
        chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
        sizes = [chunk.total_uncompressed_size + chunk.num_values for chunk in chunks]
        _allowance(file, place, max_expansion)(sum(sizes))
        # One value may be as large as its chunk, and be repeated in every row.
        rows = min(_BATCH_ROWS, 1 + max_expansion * file.seek(0, SEEK_END) // max([1, *sizes]))
        columns = list(filter(wanted, parquet.schema_arrow.names)) if wanted else None
        batches = parquet.iter_batches(rows, columns=columns, use_threads=False)
        admit = _allowance(file, place, max_expansion)
        yield from _items(map(admitted, batches), parquet.schema_arrow)


def arrow_items(
    file: IO[bytes], place: str, max_expansion: int, wanted: Callable[[str], bool] | None = None
) -> Iterator[Item]:
    """Yields the rows of an Arrow stream, as `save_to_disk` writes it, or of a file around one."""
    import pyarrow as pa

    def batches() -> Iterator[Any]:
        for whole in reader:
            batch = whole.select([n for n in whole.schema.names if not wanted or wanted(n)])
            batch.validate()
            admit(len(batch) + sum(map(_decoded_size, batch.columns)))
            batch.validate(full=True)
            yield from (batch.slice(at, _BATCH_ROWS) for at in range(0, len(batch), _BATCH_ROWS))
        if messages.last_read != bytes(4):  # pyarrow takes a cut between batches for the end
            raise EOFError("it ends before the mark that closes an Arrow stream")

    admit, unpack = (_allowance(file, place, max_expansion) for _ in range(2))
    if file.read(len(_ARROW_FILE)) != _ARROW_FILE:
        file.seek(0)
    messages = _Messages(file, unpack)
    with refusing_damage(place, pa.ArrowException):
        options = pa.ipc.IpcReadOptions(use_threads=False)
        reader = pa.ipc.open_stream(pa.PythonFile(messages, mode="r"), options=options)
        yield from _items(batches(), reader.schema)


def class_names(data: bytes) -> dict[str, list[str]]:
    """Gives the class names of each labelled column, in order, for a file that has been read."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = pa.py_buffer(data)[len(_ARROW_FILE) * data.startswith(_ARROW_FILE) :]
    schema = pq.read_schema(content) if is_parquet(data) else pa.ipc.read_schema(content)
    found = {}
    for column, feature in _labelled_features(schema).items():
        match feature:
            case {"names": names} | {"feature": {"names": names}} | [{"names": names}]:
                found[column] = names
    return found


def _allowance(file: IO[bytes], place: str, max_expansion: int) -> Callable[[int], None]:
    """Rewinds the file, and gives the function that counts what it unpacks to."""
    size, unpacker = file.seek(0, SEEK_END), Unpacker(file, max_expansion)
    file.seek(0)
    return lambda unpacked: unpacker.admit(size, unpacked, place)


def _decoded_size(array: Any) -> int:
    """Sizes an array's values once decoded: nulls and repeats take next to no room in it."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(array, pa.DictionaryArray):
        with suppress(pa.ArrowNotImplementedError):
            return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
        return len(array) * _decoded_size(array.dictionary)
    if isinstance(array, pa.StringViewArray | pa.BinaryViewArray):  # each starts with its length
        return int(np.frombuffer(array.buffers()[1], "<u4", 4 * len(array))[::4].sum())
    if isinstance(array, pa.RunEndEncodedArray | pa.ListViewArray | pa.LargeListViewArray):
        return len(array) * _decoded_size(array.values)  # at most
    if isinstance(array, pa.UnionArray):
        return len(array) * sum(_decoded_size(array.field(n)) for n in range(array.type.num_fields))
    if isinstance(array, pa.StructArray):
        return len(array) + sum(map(_decoded_size, array.flatten()))
    if isinstance(array, pa.ExtensionArray):
        return _decoded_size(array.storage)
    return len(array) + (_decoded_size(array.values) if hasattr(array, "values") else array.nbytes)


class _Messages(BufferedIOBase):
    """Judges each part of an Arrow stream before pyarrow, which sets no limit, unpacks it."""

    def __init__(self, file: IO[bytes], admit: Callable[[int], None]) -> None:
        self._file, self._admit, self.last_read = file, admit, b""

    def readable(self) -> bool:
        return True

    def read(self, size: Any = -1) -> bytes:
        import numpy as np

        self._admit(size)
        self.last_read = data = self._file.read(size)
        # A compressed buffer is its unpacked length and then a frame, on a boundary of 8 bytes.
        words = np.frombuffer(data, "<u8", len(data) // 8)
        lengths = words[:-1][np.isin(words.view("<u4")[2::2], _FRAME_MAGICS)]
        self._admit(int(lengths[lengths < 2**40].sum()))
        return data


def _items(batches: Iterable[Any], schema: Any) -> Iterator[Item]:
    labelled, numbers = _labelled_features(schema), count(1)
    for batch in batches:
        for row in _rows_of(batch):
            if isinstance(row, str):
                yield Item("row", next(numbers), None, row)
            else:
                yield Item("row", next(numbers), _with_names(row, labelled) if labelled else row)


def _rows_of(batch: Any) -> list[dict[str, Any] | str]:
    """Decodes a batch, giving the reason in place of each row that cannot be decoded."""
    try:
        return batch.to_pylist()
    except (UnicodeDecodeError, OverflowError) as error:
        if len(batch) == 1:
            is_date = isinstance(error, OverflowError)
            return ["a date is out of range" if is_date else "it holds bytes that are not UTF-8"]
        return [row for place in range(len(batch)) for row in _rows_of(batch.slice(place, 1))]


def _labelled_features(schema: Any) -> dict[str, Any]:
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: kind for name, kind in features.items() if "ClassLabel" in str(kind)}
    return {}


def _with_names(value: Any, feature: Any) -> Any:
    match feature, value:
        case {"_type": "ClassLabel", "names": list(names)}, int(n) if 0 <= n < len(names):
            return names[n]  # -1, which marks an unlabelled example, stays
        case {"feature": inner} | [inner], list(items):
            return [_with_names(item, inner) for item in items]
        case {"_type": "Sequence", "feature": dict(inner)}, dict(lists):
            return {name: _with_names(items, [inner.get(name)]) for name, items in lists.items()}
        case dict(inner), dict(fields):
            return {name: _with_names(item, inner.get(name)) for name, item in fields.items()}
    return value
