import base64
import gzip
import json
import random
import re
import tarfile
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from danlu.errors import InputError
from danlu.recipe.filters import FilterName, Filters
from tasks.corpus.filters import SELECTION_REASONS, Cleaner, filter_settings
from tasks.corpus.filters.rules import RULES
from tasks.corpus.filters.text import Text
from tasks.corpus.records import Record
from tests.support import make_recipe, prose

ARTICLES = {
    "en": "The council met on Tuesday to settle the budget for next year. After a long debate, "
    "its members agreed to repair two bridges and to keep the library open on Sundays. Several "
    "residents asked how the work would be paid for. The mayor promised that taxes will not rise, "
    "since a grant from the province covers most of it.",
    "zh": "市议会星期二开会讨论明年的预算。经过长时间的辩论，议员们同意"
    "修缮两座桥梁，并让图书馆在星期天照常开放。"
    "几位居民询问这些工程的经费从何而来。市长承诺不会加税，因为省里的拨款足以支付大部分开支。",
    "ja": "市議会は火曜日に来年度の予算を審議した。長い議論の末、二つの橋を修理し、"
    "図書館を日曜日も開けることで"
    "合意した。住民からは費用をどうまかなうのかという質問が出た。"
    "市長は県の補助金があるので増税はしないと約束した。",
    "th": "สภาเมืองประชุมกันเมื่อวันอังคารเพื่อพิจารณางบประมาณของปีหน้า หลังจากอภิปรายกันอย่างยาวนาน "
    "สมาชิกตกลงที่จะซ่อมสะพานสองแห่งและเปิดห้องสมุดในวันอาทิตย์ ชาวบ้านหลายคนถามว่าจะนำเงินมาจากไหน "
    "นายกเทศมนตรีสัญญาว่าจะไม่ขึ้นภาษีเพราะได้รับเงินอุดหนุนจากจังหวัดแล้ว",
    "ar": "اجتمع مجلس المدينة يوم الثلاثاء لمناقشة ميزانية العام المقبل، وبعد نقاش طويل اتفق "
    "الأعضاء على إصلاح جسرين وعلى إبقاء المكتبة مفتوحة في أيام الأحد، وسأل عدد من السكان عن مصدر "
    "الأموال اللازمة لهذه الأعمال، فوعد رئيس البلدية بأن الضرائب لن ترتفع لأن المنحة التي قدمتها "
    "المحافظة تغطي معظم التكاليف خلال السنوات الثلاث القادمة",
    "fi": "Kaupunginvaltuusto kokoontui tiistaina päättämään ensi vuoden talousarviosta. Pitkän "
    "keskustelun jälkeen valtuutetut sopivat kahden sillan korjaamisesta sekä kirjaston "
    "sunnuntaiaukiolosta. Useat asukkaat kysyivät rahoituksesta. Pormestari lupasi, etteivät verot "
    "nouse, koska maakunnan avustus kattaa suurimman osan kustannuksista. Rakennustyöt alkavat "
    "huhtikuussa, jos sää sallii, ja niiden arvioidaan valmistuvan ennen seuraavaa talvea. "
    "Liikenne ohjataan silloin kiertotielle.",
}
ENGLISH = ARTICLES["en"]
SENTENCES = re.findall(r"\S.*?\.", ENGLISH)
_NOISE = random.Random(0)
NOUNS = " ".join(f"item{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(60)).split()

JUNK = [
    ("garbled", ARTICLES["zh"].encode().decode("cp1252", "replace")),
    ("garbled", "锟斤拷" * 9 + "的"),
    ("garbled", _NOISE.randbytes(500).decode(errors="replace")),
    ("symbols", "@#$ %^& *() a +=~ |<> {}[] b !?; ::/ \\\\"),
    ("symbols", "-" * 80),
    ("few_letters", " ".join(map(str, range(200)))),
    ("long_words", base64.b64encode(_NOISE.randbytes(900)).decode()),
    ("lorem_ipsum", "Lorem ipsum dolor sit amet, consectetur adipiscing elit, sed do eiusmod."),
    ("boilerplate", "Home | About us | Contact us | Privacy policy\n© 2020. All rights reserved."),
    ("boilerplate", "首页 | 关于我们 | 联系我们\n版权所有 某某公司 京ICP备00000000号"),
    ("boilerplate", "Please enable JavaScript to view this page."),
    ("boilerplate", "This website uses cookies. By continuing, you agree to them. Learn more"),
    ("boilerplate", "Error 404: page not found"),
    ("boilerplate", "首页 登录 注册 网站地图\n未经授权，禁止转载"),
    ("repeated_lines", "Buy the best watches at low prices today.\n" * 12),
    ("repeated_phrases", "click to win a prize " * 40),
    ("repeated_phrases", "点击领取大奖" * 40),
    ("repeated_phrases", "spam " * 400_000),
]
WEB_JUNK = [
    ("too_short", SENTENCES[0]),
    ("too_long", prose(0, sentences=13_000)),
    ("few_sentences", ENGLISH.replace(". ", ", ")),
    ("braces", ENGLISH + " {title}"),
    ("hashes_or_ellipses", ENGLISH + " #one #two #three #four #five #six #seven #eight"),
    ("bullet_lines", "\n".join(f"• {each}" for each in SENTENCES)),
    ("ellipsis_lines", "\n".join(SENTENCES).replace("r.", "r...")),
    ("unpunctuated", "\n".join([ENGLISH, *NOUNS])),
    (
        "word_length",
        ENGLISH + " " + " ".join(a + b for a in "abcdefghijklmnop" for b in "0123456789"),
    ),
    (
        "few_stop_words",
        "Cheap holiday offers. Best hotel prices. " + " ".join(NOUNS[:20]) + " Great "
        "family beach resorts near sunny islands offering luxury rooms plus free breakfast, "
        "airport transfers, guided tours, evening shows, swimming pools, tennis courts, parking.",
    ),
    ("many_repeated_lines", "\nOK\n".join(SENTENCES) + "\nOK"),
    ("top_phrase", ENGLISH + "".join(f" cheap watches {noun}" for noun in NOUNS[:9])),
]


def cleaned(text, choice="auto"):
    record = Record("", text)
    Cleaner(choice).clean(record)
    return record


@pytest.mark.parametrize("preset", ["auto", "web"])
@pytest.mark.parametrize("language", ARTICLES)
def test_ordinary_prose_passes_in_every_language(language, preset):
    record = Record("", ARTICLES[language])
    assert Cleaner(preset).clean(record) == language
    assert (record.note, record.text) == (None, ARTICLES[language])


@pytest.mark.parametrize(("reason", "text"), JUNK, ids=[reason for reason, _ in JUNK])
def test_auto_drops_junk(reason, text):
    assert cleaned(text).reason == reason
    assert cleaned(text, "none").reason is None


@pytest.mark.parametrize(("reason", "text"), WEB_JUNK, ids=[reason for reason, _ in WEB_JUNK])
def test_web_drops_what_auto_lets_through(reason, text):
    assert cleaned(text, "web").reason == reason
    assert cleaned(text).reason is None


@pytest.mark.parametrize(
    "text",
    [
        "Yes.",
        "“不！”",
        "床前明月光，\n疑是地上霜。\n举头望明月，\n低头思故乡。",
        "The company changed its privacy policy on Monday.",
        "Page not found when I open my invoice.",
        "Checking your browser spins forever on our office network.",
        "Our site uses cookies but the banner never shows on Safari.",
        "请问怎么启用JavaScript？",
        "Why must I enable JavaScript and accept cookies?",
        "I can't log in or sign up, and the privacy policy link is dead.",
        "All rights reserved to the licensor under clause 4 survive termination.",
        "点首页就提示页面不存在，退出登录再注册也一样。",
        "我们的ICP备案什么时候能下来？",
        "版权所有人声明禁止转载的，网站应当删除。",
        "Designers fill their drafts with lorem ipsum. " + ENGLISH,
        ENGLISH + "\nAll rights reserved.",
        "Usage\n" + "=" * 70 + "\nCall it twice.",
        "«Voilà», dit-il. Não, irmã… está lá.",
        prose(1, sentences=1),
        prose(1, sentences=20_000),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_auto_spares_what_is_only_unusual(text):
    assert cleaned(text).note is None


@pytest.mark.parametrize("choice", ["none", "auto", "web"])
@pytest.mark.parametrize("text", ["", " \n\u3000", "\ufeff\u200b"])
def test_blank_text_is_dropped_in_every_mode(text, choice):
    assert cleaned(text, choice).reason == "empty"


def test_a_dropped_record_is_left_alone_and_none_names_no_language():
    record = Record("", "me@example.org", reason="bad_record")
    assert Cleaner(Filters(mask="email")).clean(record) is None
    assert record == Record("", "me@example.org", reason="bad_record")
    assert Cleaner("none").clean(Record("", ENGLISH)) is None


def test_a_limit_can_be_set_or_a_filter_skipped():
    record = cleaned("Just three words.", Filters(preset="none", min_words=4))
    assert (record.reason, record.note) == ("too_short", "it has 3 words (min_words: 4)")
    assert cleaned("1 2 3", Filters(min_words_with_letters=0)).reason is None
    assert cleaned("1 2 3", Filters(skip="few_letters")).reason is None


def test_languages_can_be_chosen():
    choice = Filters(languages=["zh-CN", "AR"])
    kept = [code for code, text in ARTICLES.items() if not cleaned(text, choice).reason]
    assert kept == ["zh", "ar"]
    assert cleaned("一个男人在弹吉他。", choice).reason is None
    assert cleaned("用 pip install torch 安装之后，再运行 train.py 即可。", choice).reason is None
    assert cleaned(ENGLISH, choice).note == 'its language is en (languages: ["zh", "ar"])'


def test_an_unknown_language_code_is_refused(tmp_path):
    corpus = {"sources": [{"name": "a", "path": "a"}], "filters": {"languages": ["cn"]}}
    with pytest.raises(InputError, match="`cn` is not a known language"):
        make_recipe(tmp_path, corpus=corpus)


def test_story_likeness_tells_narration_from_news():
    choice = Filters(min_story_likeness=0.5)
    assert not cleaned("She stood at the door, and he knew what she had heard.", choice).reason
    assert not cleaned("他站在门口看着我，笑了笑，说道：“你也来了。”", choice).reason
    assert {cleaned(text, choice).reason for text in ARTICLES.values()} == {"not_a_story"}


def test_settings_are_resolved_json():
    web = filter_settings("web")
    assert (
        json.loads(json.dumps(web)) == web == filter_settings(Filters(preset="web", min_words=50))
    )
    choices = [
        "auto",
        "web",
        "none",
        Filters(mask="id"),
        Filters(skip="symbols"),
        Filters(max_symbols=0),
    ]
    assert len({json.dumps(filter_settings(choice)) for choice in choices}) == len(choices)


def test_the_recipe_the_tests_and_the_manual_cover_every_filter():
    names = {rule.name for rule in RULES}
    assert names - SELECTION_REASONS == set(get_args(FilterName)) == set(dict(JUNK + WEB_JUNK))
    assert {rule.key for rule in RULES} == set(Filters.model_fields) - {"preset", "skip", "mask"}
    manual = (Path(__file__).parents[4] / "docs" / "filters.md").read_text("utf-8")
    assert not [name for name in names if f"`{name}`" not in manual]


@given(st.text(st.characters() | st.sampled_from("a 丹ก\n\x1c.\ud800")))
def test_no_filter_raises_on_any_text(whole):
    if cleaned(whole).reason != "empty":
        text = Text(whole)
        text.language = "en"
        for rule in RULES:
            limit = {"language": ["zh"], "not_a_story": 0.5}.get(rule.name, rule.web)
            assert isinstance(rule.objection(text, limit), str | None)


@given(st.lists(st.sampled_from(["a", "bb", "ccc"]), min_size=1, max_size=40), st.integers(1, 5))
def test_repetition_equals_its_plain_definition(words, size):
    phrases = [words[start : start + size] for start in range(len(words) - size + 1)]
    repeats = [start for start, phrase in enumerate(phrases) if phrase in phrases[:start]]
    covered = {at for start in repeats for at in range(start, start + size)}
    expected = sum(len(words[at]) for at in covered) / len("".join(words))
    assert Text(" ".join(words)).repetition(size)[0] == expected


def test_auto_keeps_real_corpora(real_data):
    with gzip.open(real_data / "reuters-monthly" / "1987-06.jsonl.gz") as lines:
        news = [json.loads(line)["text"] for line in lines]
    with tarfile.open(real_data / "luxun" / "luxun.tar.gz") as tar:
        essays = [tar.extractfile(member).read().decode() for member in tar if member.isfile()]
    books = [
        gzip.decompress(path.read_bytes()).decode(errors="replace")
        for path in real_data.glob("gutenberg/*.gz")
    ]
    cleaner = Cleaner("auto")
    for texts, language in ((news, "en"), (essays, "zh"), (books, "en")):
        records = [Record("", text) for text in texts]
        assert [cleaner.clean(record) for record in records].count(language) >= 0.99 * len(texts)
        assert sum(bool(record.reason) for record in records) <= len(texts) / 1000
