"""The report: one HTML file with no script, which asks for nothing from elsewhere."""

import base64
import os
import re
from datetime import datetime
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from danlu import wording
from danlu.errors import InputError
from danlu.formats import ablation
from danlu.formats.losses import drops, losses
from danlu.io.store import Store
from danlu.lineage.graph import Graph
from danlu.report.charts import FONTS, loss_chart
from danlu.report.drawing import anchor
from danlu.report.line import LineReport, line_names
from danlu.version import __version__
from danlu.workspace import Workspace

_MAX_LINES = 20
_SIGNATURE = b'<meta name="generator" content="Danlu'
_LANGUAGES = {
    "ja": re.compile("[\u3040-\u30ff]"),
    "ko": re.compile("[\uac00-\ud7af]"),
    "zh": re.compile("[\u3400-\u9fff]"),
}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def write_report(
    workspace: Workspace, path: str | os.PathLike[str], name: str | None = None
) -> dict[str, Any]:
    target, graph = _target(os.fspath(path)), Graph(workspace)
    names = line_names(graph)
    graph.require_name(name, {entry.name for entry in graph.entries.values()}, "line")
    shown = [name] if name else names[:_MAX_LINES]
    page = _templates().get_template("page.html")
    text = page.render(
        lines=[LineReport(graph, each) for each in shown],
        others=[] if name else names[_MAX_LINES:],
        location=workspace.store.url,
        now=datetime.now().astimezone(),
    )
    try:
        written = Store(str(target.parent)).write(target.name, _CONTROLS.sub("�", text).encode())
    except OSError as error:
        raise InputError(
            f"cannot write here: {error}", str(target), "choose another path"
        ) from error
    return {"path": str(target), "size": written.size, "names": shown}


def _target(given: str) -> Path:
    """An earlier report may be written over, and nothing else."""
    if "://" in given:
        raise InputError("a report goes to a local file", given)
    path = Path(given).expanduser().resolve()
    if path.exists() and not path.is_file():
        raise InputError("this is not a plain file", str(path), "name a file, such as report.html")
    if path.exists() and path.stat().st_size:
        with path.open("rb") as stream:
            if _SIGNATURE not in stream.read(1024):
                cause = "something other than a report is there already"
                raise InputError(cause, str(path), "choose another path")
    return path


def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        **{name: getattr(wording, name) for name in ("number", "counted", "size", "duration")},
        "percent": wording.percent,
        "drops": drops,
        "losses": losses,
        "anchor": anchor,
        "image": _image,
        "language": _language,
        "loss_chart": loss_chart,
        "when": _when,
    }
    templates.globals |= {
        "ablation": ablation,
        "fonts": Markup(FONTS),
        "version": __version__,
    }
    return templates


def _when(time: datetime | str) -> str:
    moment = datetime.fromisoformat(time) if isinstance(time, str) else time
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def _image(svg: str | bytes) -> str:
    """As the source of an image, a drawing can run nothing, whoever made it."""
    data = svg.encode() if isinstance(svg, str) else svg
    return f"data:image/svg+xml;base64,{base64.b64encode(data).decode()}"


def _language(text: str) -> str:
    """Browsers choose among the shapes of a Han character by this."""
    return next((code for code, script in _LANGUAGES.items() if script.search(text)), "")
