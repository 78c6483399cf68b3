import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.errors import InputError
from danlu.io.decoding import decode, decode_blocks, split_lines

SIMPLIFIED = "我们明天去图书馆看书，然后一起吃饭。\n"
TRADITIONAL = "我們明天去圖書館看書，然後一起吃飯。\n"
WESTERN = "“Où est le café?” she asked — it’s 5 € in Köln.\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((SIMPLIFIED, name) for name in ("utf-8-sig", "utf-16", "utf-32", "gb18030")),
        *((text, "utf-16-le") for text in (SIMPLIFIED, SIMPLIFIED.strip(), WESTERN, "plain")),
        (SIMPLIFIED, "utf-16-be"),
        (TRADITIONAL, "big5"),
        (TRADITIONAL, "gb18030"),
        ("name: 新闻\n", "gb18030"),
        ("name: 新聞\n", "big5"),
        ("苹果,香蕉,葡萄,橙汁,梨,桃,杏,枣,柿饼,核桃\n", "gb18030"),
        (SIMPLIFIED + "😀𠀀\n", "gb18030"),
        (WESTERN, "cp1252"),
        ("café", "cp1252"),
        ("the end—life and death", "cp1252"),
        ("Größere Mädchen", "cp1252"),
        ("Řidiči včera čekali tři hodiny, než se otevřel most přes řeku.", "cp1250"),
        ("Wczoraj w Łodzi świeciło słońce, więc poszliśmy nad rzekę.", "cp1250"),
        ("Привет, как ваши дела сегодня? Всё хорошо, спасибо.", "cp1251"),
        ("Καλημέρα σας, τι κάνετε σήμερα; Όλα καλά, ευχαριστώ.", "cp1253"),
        ("Bugün hava çok güzel, ağaçların altında yürüyüş yaptık.", "cp1254"),
        ("اجتمع سكان المدينة أمس للمطالبة ببناء مدرسة جديدة في الحي.", "cp1256"),
        ("Vakar mieste įvyko gyventojų susitikimas dėl žaidimų aikštelės.", "cp1257"),
        ("오늘은 날씨가 좋습니다. 우리는 공원에 갔습니다.", "euc_kr"),
        ("今日は天気がいいですね。公園に行きました。", "shift_jis"),
        ("今日は天気がいいですね。公園に行きました。", "euc_jp"),
    ],
)
def test_the_encoding_is_found(text, encoding):
    assert decode(text.encode(encoding), "file") == text


@pytest.mark.parametrize("stray", [b"\xe9", b"\x92", b"\xff", "中".encode()[:2]])
@pytest.mark.parametrize(
    "text", [SIMPLIFIED * 30, "It\u2019s “plain” English. " * 30, "Un café. " * 9]
)
def test_a_stray_byte_in_utf_8_spoils_only_itself(text, stray):
    assert decode(text.encode() + stray + b" " + text.encode(), "file") == f"{text}\ufffd {text}"


def test_what_reads_as_no_language_is_refused_until_its_encoding_is_named():
    data = SIMPLIFIED.encode("gbk") * 9 + b"\xff\n"
    with pytest.raises(InputError, match="cannot tell the encoding"):
        decode(data, "file")
    assert decode(data, "file", "gbk") == SIMPLIFIED * 9 + "\ufffd\n"


def test_a_byte_order_mark_wins_over_a_named_encoding():
    assert decode(SIMPLIFIED.encode("utf-16"), "file", "gbk") == SIMPLIFIED


def test_a_binary_file_is_refused():
    with pytest.raises(InputError, match="binary"):
        decode(bytes(range(256)) * 4, "file")


def test_the_choice_waits_for_the_first_byte_that_is_not_ascii():
    blocks = [b"a" * 100, b"b" * 100, SIMPLIFIED.encode("gbk")[:3], SIMPLIFIED.encode("gbk")[3:]]
    assert "".join(decode_blocks(blocks, "file", None)) == "a" * 100 + "b" * 100 + SIMPLIFIED


def pieces(whole, size):
    return [whole[start : start + size] for start in range(0, len(whole), size)]


@given(st.text("a中😀\r\n"), st.integers(4, 9), st.sampled_from(["utf-8-sig", "utf-16"]))
def test_blocks_may_end_anywhere(text, size, encoding):
    decoded = "".join(decode_blocks(pieces(text.encode(encoding), size), "file", None))
    assert decoded == text.replace("\r\n", "\n").replace("\r", "\n")


@given(st.lists(st.text("a中\u2028\x0c", max_size=12)), st.integers(1, 30))
def test_lines_past_the_limit_leave_their_neighbours_alone(lines, size):
    blocks = pieces("".join(line + "\n" for line in lines), size)
    expected = [line if len(line.encode()) <= 10 else None for line in lines]
    assert list(split_lines(blocks, 10)) == expected
