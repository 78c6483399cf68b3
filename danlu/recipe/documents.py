"""YAML as people save it, for recipes and suites."""

from datetime import date
from typing import Any

import yaml

from danlu.errors import InputError
from danlu.io.decoding import decode
from danlu.io.store import open_location

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would silently keep the last of two equal keys.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"`{key.value}` is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_document(self, node: yaml.Node) -> Any:
        _refuse_explosion(node)
        return super().construct_document(node)


class _AsSpelt(_Loader):
    """YAML reads 0123 as 83 and 1.10 as 1.1. Each stays text unless its key takes a number."""

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        is_respelt = type(value) in (int, float) and str(value) != node.value
        return node.value if is_respelt or isinstance(value, date) else value


def _refuse_explosion(root: yaml.Node) -> None:
    # Aliases of aliases let a few lines stand for billions of values.
    pending = [root]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            pending += [value for _, value in node.value]
    raise yaml.MarkedYAMLError(problem=f"it expands to more than {MAX_VALUES:,} values")


def parse_yaml(text: str, place: str, as_spelt: bool = False) -> Any:
    try:
        return yaml.load(text, _AsSpelt if as_spelt else _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = "indent with spaces, put a space after each `:`, and quote a value that starts with *"
        raise InputError(f"this is not valid YAML: {error.problem}", place + line, fix) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"this is not valid YAML: {error}", place) from None


def read_yaml(location: str, what: str, as_spelt: bool = False) -> Any:
    try:
        with open_location(location) as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the {what}: {error.strerror or error}", location) from None
    if len(data) > MAX_BYTES:
        raise InputError(f"a {what} is limited to {MAX_BYTES:,} bytes", location)
    return parse_yaml(decode(data, location), location, as_spelt)
