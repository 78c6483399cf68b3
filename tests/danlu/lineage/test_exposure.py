"""Which weights have seen a text that was taken down."""

from danlu.formats.corpus import documents
from danlu.lineage.exposure import saw_purged_text
from danlu.storage.champions import promote
from tasks.tokens.stage import TokensStage
from tests.histories import made

WEIGHTS = ("pretrained", "model", "embeddings")


def exposed(workspace):
    weights = [each for each in workspace.artifacts() if each.ref.kind in WEIGHTS]
    found = {str(each.ref) for each in weights if saw_purged_text(workspace, each)}
    assert found == {each["ref"] for each in workspace.ls(status="saw purged text")}
    return found


def one_of(workspace, split, prefix):
    rows = documents(workspace.get("corpus/news@2").store)
    return next(row["id"] for row in rows if row["id"].startswith(prefix) and row["split"] == split)


def test_only_training_on_it_counts(project):
    workspace = project.workspace
    assert exposed(workspace) == set()
    workspace.purge(one_of(workspace, "holdout", ("jan", "feb")), delete=True)
    assert exposed(workspace) == set()

    start = {"model": workspace.get("model/news@1"), "corpus": workspace.get("corpus/news@2")}
    for calibration in ("none", "flow"):
        made(workspace, "embeddings", calibration, start, settings={"calibration": calibration})
    workspace.purge(one_of(workspace, "train", "feb"), delete=True)
    assert exposed(workspace) == {"model/news@2", "model/news@3", "embeddings/flow@1"}


def test_it_is_inherited_and_outlives_gc_while_a_fresh_start_is_clean(project):
    workspace = project.workspace
    workspace.purge("story", delete=True)
    corpus, tokenizer = project.run().artifact, workspace.get("tokenizer/news")
    tokens = project.run(TokensStage, corpus=corpus, tokenizer=tokenizer).artifact
    start = workspace.get("pretrained/news-1")
    made(workspace, "model", "fresh", {"tokens": tokens})
    made(workspace, "model", "heir", {"tokens": tokens, "pretrained": start})
    workspace.gc(keep=0, delete=True)
    assert workspace.get("corpus/news@2").altered == "collected"
    old = {f"model/news@{number}" for number in (1, 2, 3)}
    assert exposed(workspace) == old | {"pretrained/news-1@1", "model/heir@1"}


def test_such_a_model_is_marked_wherever_it_is_listed_promoted_or_exported(project, ask, tmp_path):
    workspace = project.workspace
    inputs, files = {"tokens": workspace.get("tokens/news@1")}, {"hf/README.md": "# news\n"}
    figures = ("steps", "tokens", "initial_validation_loss", "validation_loss", "unigram_loss")
    made(workspace, "model", "news", inputs, dict.fromkeys(figures, 1), files=files)
    commands = ["ls", "show model/news", "lineage model/news", "lineage model/news --mermaid"]
    commands += ["promote model/news", "champions", "rollback"]
    commands += [f"export model/news@4 {tmp_path}/out --force", f"report -o {tmp_path}/report.html"]

    def marked():
        printed = [ask(workspace, *command.split())[1] for command in commands][:-1]
        printed += [(tmp_path / file).read_text() for file in ("report.html", "out/README.md")]
        promote(workspace, "news", workspace.get("model/news@4"))
        return ["saw purged text" in each for each in printed]

    assert not any(marked())
    workspace.purge("story", delete=True)
    assert all(marked())
    for command in ("show model/news", "champions", commands[-2]):
        assert ask(workspace, *command.split(), "--json")[1]["saw_purged_text"] is True
