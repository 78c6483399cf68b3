"""What `contrastive` gains with default settings and no labels, by a retrain's own verdict.

python -m benchmarks.embedders DATA [cranfield scifact cmrc distilbert] [--keep FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import danlu
from danlu.formats.verdict import read_verdict
from danlu.recipe import Recipe, parse_recipe

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_DISTILBERT = "distilbert/distilbert-base-uncased"
_CMRC = "cmrc2018/cmrc2018_dev.json.gz"
# The start, the text, the search, and the language of STS-B.
_CASES = {
    "cranfield": (_MINILM, "retrieval/cranfield/corpus.jsonl.gz", "retrieval/cranfield", "en"),
    "scifact": (_MINILM, "retrieval/scifact/corpus.jsonl.gz", "retrieval/scifact", "en"),
    "cmrc": (_MULTILINGUAL, _CMRC, _CMRC, "zh"),
    "distilbert": (_DISTILBERT, "retrieval/cranfield/corpus.jsonl.gz", "retrieval/cranfield", None),
}


def recipe_for(case: str, data: Path, workspace: str) -> Recipe:
    start, text, search, language = _CASES[case]
    tasks = [{"name": "search", "kind": "retrieve", "path": search, "mode": "as-is"}]
    if language:
        pairs = {"name": "sts-b", "kind": "sts", "path": f"stsb/stsb-{language}-test.csv"}
        tasks.append(pairs | {"poolings": ["mean"], "calibrations": []})
    keys = {
        "name": case,
        "workspace": workspace,
        "corpus": {"sources": [{"name": "documents", "path": text}]},
        "pretrain": {"init_from": start, "method": "contrastive"},
        "evaluate": {"tasks": tasks},
    }
    return parse_recipe(keys, data)


def against_its_start(recipe: Recipe) -> None:
    report = danlu.retrain(recipe).detail
    workspace = danlu.Workspace(recipe.workspace)
    minutes = workspace.get(f"model/{recipe.name}@latest").manifest.seconds / 60
    print(f"{recipe.name}: {report.result}, after {minutes:.1f} min of training")
    for each in read_verdict(workspace.get(f"verdict/{recipe.name}")).comparisons:
        before, after = each.scores["champion"], each.scores["challenger"]
        print(f"  {each.name} {each.metric}: {before:.2f} to {after:.2f}, gain {each.interval}")


def against_bert_flow(recipe: Recipe, data: Path) -> None:
    """The flow is fitted on the same corpus."""
    made, (start, _, search, _) = danlu.run(recipe)["artifacts"], _CASES[recipe.name]
    workspace = recipe.workspace
    with tempfile.TemporaryDirectory() as scratch:
        fitted = danlu.embed(
            start, ["a"], f"{scratch}/a.npy", fit_on=made["corpus"]["ref"], workspace=workspace
        )
        danlu.export(fitted["encoder"], f"{scratch}/flow", workspace=workspace)
        task = f"search=retrieve:{data / search}"
        flow = danlu.evaluate(Path(scratch, "flow"), task, mode="as-is", workspace=workspace)
    ours, theirs = (
        each["tasks"]["search"]["ndcg@10"] for each in (made["evaluation"]["metrics"], flow)
    )
    print(f"{recipe.name}: {ours:.2f}, and BERT-flow {theirs:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", default=[*_CASES])
    parser.add_argument("--keep", type=Path, help="a workspace, to look into or to go on with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in arguments.cases:
            data, workspace = (
                arguments.data.absolute(),
                (arguments.keep or Path(scratch)).absolute(),
            )
            recipe = recipe_for(case, data, str(workspace))
            if case == "distilbert":
                against_bert_flow(recipe, data)
            else:
                against_its_start(recipe)


if __name__ == "__main__":
    main()
