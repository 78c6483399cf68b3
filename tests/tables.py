"""Records, written in each format that holds them."""

import csv
import io
import json
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq


def as_jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def as_json(rows):
    return json.dumps(rows, ensure_ascii=False, indent=1)


def as_csv(rows, delimiter=","):
    out = io.StringIO()
    writer = csv.DictWriter(out, list(rows[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def as_parquet(rows, features=None, **options):
    out = io.BytesIO()
    if isinstance(rows, pa.Table):
        pq.write_table(rows, out, **options)
    else:
        pq.write_table(_table(rows, features), out, row_group_size=2)
    return out.getvalue()


def as_arrow(rows, features=None, new=pa.ipc.new_stream, compression=None):
    """By default as `save_to_disk` writes it."""
    table, out = rows if isinstance(rows, pa.Table) else _table(rows, features), io.BytesIO()
    with new(out, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, max_chunksize=2 if isinstance(rows, list) else None)
    return out.getvalue()


def _table(rows, features):
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    return pa.Table.from_pylist(rows, metadata=metadata)


def as_xlsx(sheets, **cells):
    """`cells` go in the last sheet, by their addresses."""
    from openpyxl import Workbook

    book, out = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for address, value in cells.items():
        sheet[address] = value
    book.save(out)
    return out.getvalue()


def as_ods(rows, repeats=1):
    """The last row stands for `repeats` of itself."""
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    body = "".join(
        f'<table:table-row table:number-rows-repeated="{repeats if row is rows[-1] else 1}">'
        f"{''.join(map(cell.format, row))}</table:table-row>"
        for row in rows
    )
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="One">{body}</table:table>')
    return out.getvalue()
