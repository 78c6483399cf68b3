import json

from tasks.workflows.finetune import Finetuning
from tasks.workflows.predict import Prediction, Request
from tests.support import prose
from tests.tasks.downstream.support import resident
from tests.tasks.retrain.support import HERE, RayHere, run_here

FAST = ["learning_rate=5e-3", "epochs=5"]


def finetune(model, task, folder, *overrides):
    tuning = Finetuning.on_tasks(str(model), [task], [*FAST, *overrides], "workspace", folder)
    return tuning.run(run_here, HERE)[-1].artifact


def predict(model, file, folder, engines=HERE, **options):
    request = Request(str(model), str(file), "out.jsonl", "workspace", str(folder), **options)
    Prediction(request).run(run_here, engines)
    return [*map(json.loads, (folder / "out.jsonl").read_bytes().splitlines())]


def count_training(monkeypatch):
    """The list grows by the seed of each fine-tuning."""
    seeds, real = [], RayHere.map

    def counting(self, requests, *others, **named):
        tunings = (getattr(each, "job", {}).get("tuning", {}) for each in requests)
        seeds.extend(each["seed"] for each in tunings if each.get("mode") == "fine-tune")
        return real(self, requests, *others, **named)

    monkeypatch.setattr(RayHere, "map", counting)
    return seeds


def entity_row(seed):
    name, place, text = resident(seed, sentences=1)
    spans = [(text.index(name), name, "PER"), (text.index(place), place, "LOC")]
    return {"text": text, "label": sorted([at, at + len(word), kind] for at, word, kind in spans)}


def several_row(seed):
    topics = [["sea"], ["farm"], ["farm", "sea"]][seed % 3]
    return {"text": " ".join(prose(seed, topic, 1) for topic in topics), "labels": topics}
