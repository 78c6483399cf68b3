import io

import pytest
from rich.console import Console

from danlu.display.terminal import render
from danlu_cli.views.preview import preview_view
from tasks.workflows.preview import preview
from tests.support import make_recipe, prose, write_jsonl

CHINESE = "我冒了严寒，回到相隔二千余里，别了二十余年的故乡去。时候既然是深冬，天气又阴晦了。"


def shown(folder, texts, **pretrain):
    write_jsonl(folder / "text/a.jsonl", [{"text": text} for text in texts])
    corpus = {"sources": [{"name": "text", "path": "text"}], "filters": "none"}
    recipe = make_recipe(folder, corpus=corpus, pretrain={"sequence_length": 48} | pretrain)
    result, screen = preview(recipe, 4), io.StringIO()
    Console(file=screen, width=1000, force_terminal=True, color_system="standard").print(
        render(preview_view(result))
    )
    assert not (folder / "workspace").exists()
    return result["examples"], screen.getvalue()


@pytest.mark.parametrize(
    ("method", "told"),
    [
        ("bert", "the second part"),
        ("roberta", "predicts"),
        ("spanbert", "two ends of their span"),
        ("mpnet", "¹"),
        ("mass", "from position"),
        ("bart", "restores"),
    ],
)
def test_each_method_shows_real_text_with_its_targets_in_colour(tmp_path, method, told):
    texts = [prose(n) for n in range(10)]
    examples, screen = shown(tmp_path, texts, method=method)
    assert told in screen
    assert "\x1b[1;30;43m[<mask>" in screen
    for example in examples:
        first_part = "".join(example["text"]["original"][1:]).partition("</s>")[0]
        assert first_part.strip() in " ".join(texts)


def test_chinese_is_whole_characters_and_escape_codes_are_only_text(tmp_path):
    examples, screen = shown(
        tmp_path,
        [f"{n}\x1b[2J{CHINESE}" for n in range(9)],
        masking="whole-word",
        packing="doc-sentences",
    )
    assert "\x1b[2J" not in screen
    assert "故乡" in "".join(token for each in examples for token in each["text"]["original"])
    assert not any("\\x" in token for each in examples for token in each["text"]["original"])
