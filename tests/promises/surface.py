"""The public surface as plain values. Run this module to record what has been added."""

import dataclasses
import importlib
import inspect
import json
import re
from pathlib import Path

import typer

from jaxrum.cli import build_app

# What each release promised, the first first. Never change a record that was released.
RECORDS = [Path(__file__).with_name(name) for name in ("surface.json", "surface-0.2.0.json")]
MODULES = [
    "",
    ".data",
    ".instances",
    ".noise",
    ".radii",
    ".report",
    ".studies",
    ".study",
    ".theory",
]
# Only jaxrum builds these, so their constructors are free to change.
RESULTS = {
    *("Result", "Plan", "LeastBudget", "Question", "Problem", "Fit", "NoiseComparison"),
    *("Comparisons", "RatingCounts", "MinAR", "FittedC", "LowerBound", "InstanceC", "Finding"),
    *("InstanceMinAR", "WorstContext", "Estimate", "ComplexitySums"),
    *("AlgorithmComparison", "Curve", "ErrorEstimate", "SuccessGradient", "WorstInstance"),
}
# The members by which the layers talk to each other, which the API reference leaves out too.
_SITE = (Path(__file__).parents[2] / ".mkdocs.yml").read_text()
BETWEEN_LAYERS = set(re.findall(r"\w+", re.search(r'"!\^\((.*?)\)', _SITE, re.DOTALL)[1]))


def parameters(function):
    """Each as `name` or `name=default`, with a * in front if it is keyword-only."""

    def describe(parameter):
        default = parameter.default
        plain = default is None or isinstance(default, bool | int | float | str | tuple)
        shown = "" if default is parameter.empty else f"={default!r}" if plain else "=..."
        if parameter.kind is parameter.VAR_KEYWORD:
            return f"**{parameter.name}=..."
        return "*" * (parameter.kind is parameter.KEYWORD_ONLY) + parameter.name + shown

    return [
        describe(p) for p in inspect.signature(function).parameters.values() if p.name != "self"
    ]


def members(cls):
    """Public fields, properties and methods, but for those that the class inherits from afar."""
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    hidden = {field.name for field in fields if not field.repr} | BETWEEN_LAYERS
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("jaxrum"):
            for name in (*vars(base), *inspect.get_annotations(base)):
                if name[0] != "_" and name not in hidden:
                    value = getattr(cls, name, None)
                    yield (
                        name,
                        parameters(value) if inspect.isroutine(value) and callable(value) else [],
                    )


def surface():
    found = {}
    for suffix in MODULES:
        module = importlib.import_module(f"jaxrum{suffix}")
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            is_exception = inspect.isclass(value) and issubclass(value, BaseException)
            is_called = callable(value) and not is_exception and name not in RESULTS
            found[path] = parameters(value) if is_called else []
            if inspect.isclass(value):
                found |= {f"{path}.{member}": listed for member, listed in members(value)}
    for name, command in typer.main.get_command(build_app()).commands.items():
        found[f"$ jaxrum {name}"] = [p.name for p in command.params if p.opts[0][0] != "-"]
        flags = (flag for p in command.params for flag in p.opts if flag[0] == "-")
        found |= {f"$ jaxrum {name} {flag}": [] for flag in flags}
    return dict(sorted(found.items()))


def breaks(promised, present):
    """What would stop a program written against `promised` from working on `present`."""
    for path, old in promised.items():
        if path not in present:
            yield f"{path} is gone"
            continue
        new = present[path]
        positional = [p for p in old if p[0] != "*"]
        by_keyword = {p.lstrip("*") for p in old} <= {p.lstrip("*") for p in new}
        added_are_optional = all("=" in p for p in new if p not in old)
        if new[: len(positional)] != positional or not by_keyword or not added_are_optional:
            yield f"{path} took {old} and now takes {new}"


if __name__ == "__main__":
    present = surface()
    for record in RECORDS[:-1]:
        if broken := list(breaks(json.loads(record.read_text()), present)):
            raise SystemExit("\n".join(broken))
    lines = (f"{json.dumps(path)}: {json.dumps(listed)}" for path, listed in present.items())
    RECORDS[-1].write_text("{\n" + ",\n".join(lines) + "\n}\n")
