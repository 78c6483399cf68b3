import csv
import io

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from danlu.io.tables import find_column, read_table


def table_of(text, names=("id", "text")):
    table = read_table(iter(text.split("\n")), names)
    return table.header, [row.problem or row.cells for row in table.rows]


@given(
    st.lists(st.text('ab中 ,;|\t"\n', min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_program_wrote_is_read_back(texts, delimiter, quoting):
    assume(delimiter != "\t" or not any({"\t", "\n"} <= set(text) for text in texts))  # like rows
    rows, out = [[str(n), text] for n, text in enumerate(texts)], io.StringIO()
    writer = csv.writer(out, delimiter=delimiter, quoting=quoting, lineterminator="\n")
    writer.writerows([["id", "text"], *rows])
    assert table_of(out.getvalue()) == (["id", "text"], rows)


@pytest.mark.parametrize(
    "text",
    [
        "id,text\n1,one two\n2,three\n",
        "Export of 3 May\n\nid;text\n\n1;one two\n;\n2;three\n\n",
        "News, by month,\n,\nid,text\n1,one two\n2,three",
        "Text\nid,text\n1,one two\n2,three",
        "sep=|\nid|text\n1|one two\n2|three",
        "id ,text \n1,one two,,\n2,three,",
        'id, text\n1, "one two"\n2, three',
    ],
)
def test_titles_blank_rows_and_hints_are_passed_over(text):
    assert table_of(text) == (["id", "text"], [["1", "one two"], ["2", "three"]])


def test_rows_keep_their_line_numbers():
    table = read_table(["Title", "id,text", '1,"a', 'b"', "", "2,c"], ["text"])
    assert [row.line for row in table.rows] == [3, 6]


def test_bare_quotes_in_tsv_are_text():
    rows = [["1", '"Never closed'], ["2", '"Quoted"'], ["3", '"Yes," he said']]
    assert table_of("id\ttext\n" + "\n".join(map("\t".join, rows)))[1] == rows


def test_late_quotes_in_tsv_swallow_no_rows():
    texts = ["plain"] * 600 + ['"Opens', "between", 'closes"', '"Never closed', "last"]
    rows = [[str(n), text] for n, text in enumerate(texts)]
    assert table_of("id\ttext\n" + "\n".join(map("\t".join, rows)))[1] == rows


def test_the_width_of_a_tsv_tells_whether_marks_quote():
    header, plain = "id\ttext\tpair\n", "0\ta\tb\n" * 600
    rows = table_of(header + plain + '1\t"Go!\tStop!"\n2\t"two\nlines"\tb')[1]
    assert rows[600:] == [["1", '"Go!', 'Stop!"'], ["2", "two\nlines", "b"]]


def test_a_tsv_in_memory_is_judged_by_all_of_its_marks():
    lines = ["id\ttext", *["0\ta"] * 600, '1\t"Go"', '2\tHe said "no" to it']
    assert [*read_table(lines, ["text"]).rows][600].cells == ["1", '"Go"']


def test_a_nul_is_only_a_character():
    assert table_of("A man\0 sings.;1\nA dog runs.;2", ())[1][0] == ["A man\0 sings.", "1"]


def test_a_stray_quote_in_csv_spoils_one_row():
    assert table_of('id,text\n1,"open\n2,fine\n3,"a, b"\n4,"Yes" he said')[1] == [
        "a quotation mark is never closed",
        ["2", "fine"],
        ["3", "a, b"],
        ["4", '"Yes" he said'],
    ]


def test_a_row_with_too_many_cells_is_reported():
    assert table_of("id,text\n1,a\n2,b, c\n3")[1] == [
        ["1", "a"],
        "the row has 3 cells where 2 were expected",
        ["3", ""],
    ]


def test_one_column_keeps_its_commas():
    assert table_of('text\na, b; c\n"d, e"\nf,')[1] == [["a, b; c"], ["d, e"], ["f,"]]


def test_data_that_holds_a_usual_name_is_no_header():
    assert table_of("a fine film,1\ntext,0\nso dull,0") == (
        None,
        [["a fine film", "1"], ["text", "0"], ["so dull", "0"]],
    )


def test_a_header_is_told_from_data_without_usual_names():
    assert table_of("left,score\nA man sings.,1\nA dog runs.,2", ())[0] == ["left", "score"]
    assert table_of("A man sings.,1\nA dog runs.,2\nA cat naps.,3", ())[0] is None


def test_columns_match_whatever_their_case_and_spaces():
    assert find_column(["ID", " Article Body"], ["text", "article_body"]) == 1
    assert find_column(["Text", "text"], ["text"]) == 1
    assert find_column(["#", "context"], ["text", "?"]) is None
