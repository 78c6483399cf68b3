import re

from hypothesis import example, given

from danlu.display import markdown
from danlu.views.why import Controls, why_answer
from tests.danlu.display.test_renderers import as_html, documents, shown


def why_page(answer):
    return markdown.render(why_answer(answer, Controls("switch it on", "")))


def answer(*pieces, gaps=()):
    context = [{"text": text, "matched": place % 2 == 1} for place, text in enumerate(pieces)]
    unknown = [
        "source",
        "file",
        "position",
        "source_file",
        "url",
        "date",
        "own_id",
        "reason",
        "note",
        "text",
        "duplicate_of",
    ]
    document = dict.fromkeys(unknown) | {
        "id": "a",
        "fate": "kept",
        "corpus": "corpus/news@1",
        "purged": False,
        "corpora": [],
        "models": [],
        "match": {"verbatim": False, "share": 7 / 12, "context": context},
    }
    return {
        "name": None,
        "matched_by": "passage",
        "found": "resemblance",
        "documents": [document],
        "more": False,
        "passages_searched": not gaps,
        "searched": {"texts": 5, "bytes": 10**9, "matches": 1},
        "not_searched": list(gaps),
    }


@given(documents, documents, documents)
@example("鲁", "_迅_", "鲁")
@example("![a](", "b", ")")
def test_a_quotation_stays_text_with_only_its_match_in_bold(before, match, after):
    html = as_html(why_page(answer(before, match, after)))
    parts = re.search("<blockquote>\n<p>(.*)«<strong>(.*)</strong>»(.*)</p>", html).groups()
    assert [shown(each).split() for each in parts] == [e.split() for e in (before, match, after)]


def test_a_resemblance_is_no_find_and_the_rest_is_offered():
    too_large = {"cause": "too_large", "count": 1200, "bytes": 3 * 10**9}
    page = why_page(answer("a ", "b", " c", gaps=[too_large]))
    assert "Found" not in page
    assert "only resembles it: 58% of the words match" in page
    assert "> a «**b**» c" in page
    assert "1,200 texts (3 GB)" in page
    assert "To search it all, switch it on" in page
