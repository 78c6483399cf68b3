"""The keys of each command's JSON in the last release. More may come, but none may go.

Every helper that runs a command with --json holds its output to these.
"""

_OUTCOMES = "ref reused reason status seconds metrics"
_RUN = {"": "status workspace artifacts", "artifacts.*": _OUTCOMES}
_MOVES = {
    "": "status name champion moves",
    "moves.*": "number model previous how verdict reason created",
}
_MODELS = "ref how through status champion"
_FINDINGS = "check expectation passed expected observed setting advice examples"

# By command, then by the path to an object. `*` is every item of a list, or value of a mapping.
KEYS = {
    "run": _RUN,
    "demo": _RUN,
    "plan": {
        "": "stages estimate",
        "stages.*": "action reason ref outlook",
        "estimate": """text_bytes documents tokens parameters steps trained_tokens epochs
            storage_bytes data_core_hours compute_seconds_a_step all_reduce_seconds_a_step hours
            gpu_hours gpu_memory_bytes card_memory_bytes micro_batch_size assumptions""",
    },
    "plan --retrain": {"": "stages message", "stages.*": "action reason ref outlook"},
    "preview": {
        "": "method packing switches sequence_length origin mask_id examples",
        "examples.*": "original encoder decoder segments next_sentence targets text",
    },
    "ablate": {
        "": "status ref estimate table plot study title notes seeds variants measures",
        "measures.*": "name higher_is_better baseline variants",
        "measures.*.variants.*": "scores mean interval difference difference_interval reading",
    },
    "ablate --plan": {"": "status estimate"},
    "serve": {"": "status ui api recipes", "recipes.*": "path schedule"},
    "retrain": {
        "": "status name result message champion verdict artifacts",
        "verdict": "ref answer reasons models champion_move comparisons notes",
        "verdict.comparisons.*": "name subject metric examples seeds scores gain interval result",
        "artifacts.*": _OUTCOMES,
    },
    "champions": _MOVES,
    "promote": _MOVES,
    "rollback": _MOVES,
    "doctor": {"": "status checks", "checks.*": "subject status detail fix"},
    "init": {"": "recipe name sources tasks"},
    "evaluate": {"": "status ref reused predictions tasks details"},
    "embed": {
        "": "status path sentences dimensions max_length cut encoder pooling calibration artifacts",
        "artifacts.*": _OUTCOMES,
    },
    "ls": {"*": "ref kind status altered champion drifted created size metrics"},
    "show": {
        "": """format_version kind stage_version fingerprint content inputs parent sources settings
            folder files metrics reason seconds created versions flow_run ref status altered
            champion size location amendments gate""",
        "inputs.*": "ref fingerprint content",
        "gate": "key findings created data_docs",
        "gate.findings.*": _FINDINGS,
    },
    "lineage": {
        "": "ref direction artifacts",
        "artifacts.*": """status altered champion inputs parent used_by hub sources fingerprint
            created""",
        "artifacts.*.sources.*.*": "name location size sha256",
    },
    "lineage --mermaid": {"": "mermaid"},
    "lineage --openlineage": {"": "destination events"},
    "diff": {"": "refs inputs settings files documents figures evaluations scores"},
    "why": {
        "": "query matched_by more passages_searched documents",
        "documents.*": """id own_id source file position source_file url date details text purged
            corpus fate reason note match duplicate_of corpora models""",
        "documents.*.corpora.*": "ref accepted fate reason",
        "documents.*.models.*": _MODELS,
    },
    "report": {"": "path size names"},
    "verify": {"": "status artifacts files size problems", "problems.*": "ref path problem"},
    "gc": {"": "deleted size items running", "items.*": "what name size"},
    "gc --purge": {
        "": "deleted query documents artifacts files models source_files out_of_reach",
        "models.*": _MODELS,
    },
    "export": {"": "ref path files"},
    "export corpus": {"": "ref path records"},
}
_FAILURE = {"": "status error", "error": "cause place fix"}
_REFUSAL = _FAILURE | {"": "status error artifacts failures", "failures.*": _FINDINGS}


def require_released_keys(words, value):
    """Returns the value, which the command of these words printed."""
    command, *rest = (str(word).partition("/")[0] for word in words)
    if "error" in value:
        paths = _REFUSAL if value["status"] == "refused" else _FAILURE
    else:
        forms = (f"{command} {word}" for word in rest)
        paths = KEYS.get(next((form for form in forms if form in KEYS), command), {})
    for path, keys in paths.items():
        for found in _objects(value, path):
            missing = set(keys.split()) - found.keys()
            assert not missing, f"`danlu {command} --json` has lost {missing} at `{path}`"
    return value


def _objects(value, path):
    found = [value]
    for step in filter(None, path.split(".")):
        if step == "*":
            found = [v for each in found for v in (each.values() if type(each) is dict else each)]
        else:
            found = [each[step] for each in found]
        found = [each for each in found if each is not None]
    return found
