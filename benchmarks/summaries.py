"""Danlu's ROUGE beside rouge-score's, for the summaries of a stored evaluation."""

import json
from argparse import ArgumentParser
from statistics import fmean

from rouge_score.rouge_scorer import RougeScorer

from benchmarks.timing import print_table
from danlu.datasets.metrics import summary_sentences
from danlu.workspace import Workspace


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("ref", help="such as evaluation/bart-large-cnn")
    parser.add_argument("--workspace", default="workspace")
    arguments = parser.parse_args()
    evaluation = Workspace(arguments.workspace).get(arguments.ref)
    for task, details in evaluation.metrics["details"].items():
        if details["kind"] == "summarize":
            ours = details["runs"][0]["scores"]
            lines = evaluation.store.read(details["predictions"]).splitlines()
            theirs = _rouge_score([json.loads(line) for line in lines], list(ours))
            rows = [(name, f"{ours[name]:.4f}", f"{theirs[name]:.4f}") for name in ours]
            print_table(f"{task}, {len(lines)} summaries", ("", "Danlu", "rouge-score"), rows)


def _rouge_score(rows: list[dict], metrics: list[str]) -> dict[str, float]:
    scorer = RougeScorer(metrics, use_stemmer=True)
    scores = [
        # It wants a sentence a line.
        scorer.score(
            *("\n".join(summary_sentences(t)) for t in (row["target"], row["predictions"][0]))
        )
        for row in rows
    ]
    return {name: 100 * fmean(each[name].fmeasure for each in scores) for name in metrics}


if __name__ == "__main__":
    main()
