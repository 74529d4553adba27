"""Writes the parts of the manual that follow from the code and from results/: python docs/generate.py"""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import docstring_parser

import jcil
from jcil import losses
from jcil.backbones.backbone import Backbone
from jcil.config.schema import choices_of
from jcil.evaluation.published import SCORE_NAMES, figure_for
from jcil.experiment.reproduce import experiments
from jcil.heads import HEADS, Head
from jcil.methods import METHODS, Batch, Hooks, Method, Phase, State, Task, Teacher
from jcil.methods.base import Setup
from jcil.report.grouping import sections_of, setting_text
from jcil.report.page import accuracy_plot
from jcil.report.runs import find_runs

ROOT = Path(__file__).parent.parent
NOTICE = "<!-- Written by docs/generate.py. -->"


def table(header, rows):
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def described(thing):
    """A docstring's prose, and what it says of each argument or attribute."""
    parsed = docstring_parser.parse(inspect.getdoc(thing) or "", docstring_parser.Style.GOOGLE)
    prose = "\n\n".join(filter(None, [parsed.short_description, parsed.long_description]))
    return prose, {each.arg_name: " ".join(each.description.split()) for each in parsed.params}


def option_rows(kind, prefix):
    meanings = {name: text for each in reversed(kind.__mro__) for name, text in described(each)[1].items()}
    kinds = typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        if dataclasses.is_dataclass(field.default):
            yield from option_rows(type(field.default), f"{prefix}{field.name}.") if prefix else ()
        elif field.name != "setup" and (kind, field.name) != (Setup, "head"):
            choices = ", ".join(f"`{each}`" for each in choices_of(kinds[field.name]))
            default = re.sub(r"(\.\d{3})\d{4,}", r"\1", setting_text(_listed(field.default)))
            meaning = meanings[field.name][0].upper() + meanings[field.name][1:]
            yield [f"`{prefix}{field.name}`", f"`{default}`", meaning + f" Choices: {choices}." * bool(choices)]


def _listed(value):
    return list(value) if isinstance(value, tuple) else value


def options_page():
    def section(title, kind, prefix):
        rows = [*option_rows(kind, prefix)]
        return [title, table(["Key", "Default", "Meaning"], rows) if rows else "It has no options."]

    parts = ["# Options", NOTICE, "These are all the keys of a [config](configuration.md)."]
    parts += section("## Seed", Setup, "")
    for field in (field for field in dataclasses.fields(Setup) if dataclasses.is_dataclass(field.default)):
        parts += section(f"## {field.name.title()}", type(field.default), f"{field.name}.")
    parts += ["## Methods", "`method.name` chooses one of these. Changing it starts from that method's defaults."]
    parts += [part for name, kind in METHODS.items() for part in section(f"### {name}", kind, "method.")]
    parts += ["## Heads", "`head.name` gives [another classifier](methods.md#heads) to a method that stops training."]
    parts += [part for name, kind in HEADS.items() for part in section(f"### The head {name}", kind, "head.")]
    return "\n\n".join(parts) + "\n"


def entry(heading, name, thing):
    prose, arguments = described(thing)
    parts = [f"{heading} {name}"]
    if callable(thing) and not dataclasses.is_dataclass(thing):
        bare = [each.replace(annotation=each.empty) for each in inspect.signature(thing).parameters.values()]
        parts.append(f"`{name.rpartition('.')[2]}{inspect.Signature([each for each in bare if each.name != 'self'])}`")
    listed = "\n".join(f"- `{argument}`: {text}" for argument, text in arguments.items())
    return [*parts, *filter(None, [prose, listed])]


def api_page():
    parts = ["# API reference", NOTICE, "[Python](python.md) and [Your own method](own-method.md) show these in use."]
    for function in (jcil.run_experiment, jcil.load_config, jcil.default_config):
        parts += entry("##", f"jcil.{function.__name__}", function)
    packages = {
        "jcil": [jcil.Learner, jcil.Model, jcil.Classifier],
        "jcil.methods": [Method, State, Task, Batch, Phase, Teacher, Hooks],
        "jcil.heads": [Head],
        "jcil.backbones.backbone": [Backbone],
    }
    for package, kind in ((package, kind) for package, kinds in packages.items() for kind in kinds):
        parts += entry("##", f"{package}.{kind.__name__}", kind)
        for name, member in vars(kind).items():
            is_ours = str(getattr(getattr(member, "fget", member), "__module__", "")).startswith("jcil.")
            if is_ours and not name.startswith("_") and member.__doc__ and not dataclasses.is_dataclass(member):
                parts += entry("###", f"{kind.__name__}.{name}", getattr(kind, name))
    parts += ["## jcil.losses", inspect.getdoc(losses)]
    parts += [part for name in losses.__all__ for part in entry("###", name, getattr(losses, name))]
    return "\n\n".join(parts) + "\n"


def published_table(runs):
    """A run that was shortened or changed stands beside the figure of the experiment that its name begins with."""
    rows, known = [], experiments()
    for run in runs:
        name, own = Path(run.folder).name, figure_for([run.settings])
        if figure := own or next((known[each] for each in known if name.startswith(each)), None):
            for key, value in figure.scores_for([run.settings] if own else []).items():
                credit = f" ({figure.method})" * figure.is_rival
                label = f"`{name}`" + ", not the paper's protocol" * (not own)
                rows.append([label, SCORE_NAMES[key], f"{value:.1f}{credit}", f"{run.scores[key]:.1f}"])
    return table(["Run", "Score", "Published", "Measured"], rows)


def scores_table(runs):
    rows = []
    for run in sorted(runs, key=lambda run: -run.scores["accuracy"]):
        accuracies = (f"{run.scores[key]:z.1f}" for key in ("accuracy", "average_accuracy", "backward_transfer"))
        rows.append([f"`{Path(run.folder).name}`", *accuracies, f"{run.scores['trainable_parameters']:,}"])
    return table(["Run", "Last", "Average", "Backward transfer", "Parameters trained"], rows)


def with_tables(page, tables):
    """Each table lies between two comments that name it."""
    text = (ROOT / page).read_text()
    return re.sub(
        r"<!-- (\w+) -->.*?<!-- end -->", lambda m: f"<!-- {m[1]} -->\n{tables[m[1]]}\n<!-- end -->", text, flags=re.S
    )


def files():
    runs = find_runs([ROOT / "results"])
    digits = [run for run in runs if run.settings["data.source"] == "digits"]
    tables = {"published": published_table(runs), "digits": scores_table(digits)}
    return {
        "docs/options.md": options_page(),
        "docs/api.md": api_page(),
        "docs/digits.svg": accuracy_plot(sections_of(digits)),
        **{page: with_tables(page, tables) for page in ("docs/results.md", "README.md")},
    }


if __name__ == "__main__":
    for name, content in files().items():
        (ROOT / name).write_text(content)
