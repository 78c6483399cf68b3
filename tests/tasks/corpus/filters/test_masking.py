import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.recipe.filters import Filters
from tasks.corpus.filters import Cleaner
from tasks.corpus.filters.masking import mask
from tasks.corpus.records import Record

ALL = ("email", "phone", "id")
EXAMPLES = {
    "[EMAIL]": ["a.b+c@mail.example.org", "13800138000@example.cn", "li＠example.cn"],
    "[PHONE]": [
        "13800138000",
        "138-0013-8000",
        "１３８００１３８０００",
        "+86 138 0013 8000",
        "010-12345678",
        "（0571）1234 5678",
        "400-000-0000",
        "(212) 555-0142",
        "212.555.0142",
        "212 555 0142",
        "1-800-555-0142",
        "+44 20 7946 0000",
        "020 7946 0000",
        "021-62345678-9012",
        "02162345678转12",
        "0086-21-62345678",
        "400 810 0000",
        "138–0013–8000",
        "(212) 555 0142",
        "212-555-0142 ext. 12",
        "415 867 5309",
        "01 23 45 67 89",
        "021 - 62345678",
        "212 - 555 - 0142",
        "+44 (0)20 7946 0000",
    ],
    "[ID]": [
        "11010519491231002X",
        "110105 19491231 0021",
        "110105491231002",
        "A123456789",
        "078-05-1120",
    ],
}


@pytest.mark.parametrize("frame", ["Write to {}.", "（联系方式{}，谢谢）", "Tel:{}", "{}", "{}/{}"])
@pytest.mark.parametrize("placeholder", EXAMPLES)
def test_masked_wherever_it_stands(frame, placeholder):
    masked = [mask(frame.replace("{}", each), ALL) for each in EXAMPLES[placeholder]]
    assert masked == [frame.replace("{}", placeholder)] * len(masked)


@pytest.mark.parametrize(
    "text",
    [
        "From 1987-03-05 to 2020-12-31 12:30:45, or 1914-1918.",
        "Net 13,800,138,000 vs 1,234,567 dlrs, up +12.5 pct; pi is 3.13800138000.",
        "Sales were 250 300 1250 1400 1500 tonnes.",
        "ISBN 978-7-02-002475-9, version 10.0.19041.1, order 20201231000012345678.",
        "去年亏损13612345678元，共发行15000000000股，合¥18000000000。",
        "营收为13600000000，产量15000000000 吨，接待18000000000人次，售出手机15000000台。",
        "It lost 13612345678 yuan on a margin call 25000000 dollars deep, with +1 234 567 users.",
        "Try widths of 512 768 1024, or of 300 900 2700, or see 17 345 678 9012 34.",
        "Call 2020-12-31 the end; invoice 0012345678 of 01-02-2020 10:30, zip 02134-1234.",
        "４＋４＝８, and @danlu met me@home.",
    ],
)
def test_other_numbers_stay(text):
    assert mask(text, ALL) == text


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("Call 256 512 1024 9am or fax: 5550142.", "Call [PHONE] 9am or fax: [PHONE]."),
        ("Room 4 415 867 5309", "Room 4 [PHONE]"),
        ("我的电话是62345678，微信13800138000wx", "我的电话是[PHONE]，微信[PHONE]wx"),
        ("13800138000台北，13900139000万科", "[PHONE]台北，[PHONE]万科"),
        ("On 212-555-0142 people answer.", "On [PHONE] people answer."),
        ("找13800138000元先生", "找[PHONE]元先生"),
        ("13800138000-13900139000", "[PHONE]-[PHONE]"),
        ("1.13800138000 2.13900139000", "1.[PHONE] 2.[PHONE]"),
    ],
)
def test_what_stands_around_a_number_does_not_hide_it(text, masked):
    assert mask(text, ALL) == masked


def test_only_the_chosen_kinds_are_masked_even_without_filters():
    record = Record("", "me@example.org 13800138000")
    Cleaner(Filters(preset="none", mask=["phone"])).clean(record)
    assert record.text == "me@example.org [PHONE]"


@given(st.text(st.characters(exclude_categories=["Nd"], exclude_characters="@＠")))
def test_text_with_no_digit_and_no_at_sign_is_unchanged(text):
    assert mask(text, ALL) == text
