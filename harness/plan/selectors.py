"""The options by which a user picks cells, for the command line and for nox alike."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_FILTERS = {
    "os": "windows, macos or linux",
    "engine": "an engine's name in the matrix file",
    "conn": "module, thread_local or per_call",
    "m": "a pool size",
    "venv": "a venv's name in the matrix file",
    "bench": "a bench's name",
    "cell": "a cell's id, as `rrmatrix plan` lists it",
}
_SINGLE = ("matrix", "profile", "reps", "budget", "workload")
_SWITCHES = {
    "until_settled": ("--until-settled", "--no-until-settled"),
    "published": ("--with-published", "--no-published"),
}
_MATRIX_HELP = "the matrix file (default: ./matrix.yaml, or else the shipped one)"
_AUDIT_SWITCHES = {
    "remembers": "the node remembers on purpose: waive node-keeps-documents-apart",
    "appends": "the node adds to its input on purpose: waive node-sends-once",
    "show_text": "store and show the words of --sample files",
    "live": "allow a pipeline's components that may call an outside service",
    "fake_llm": "put a loopback stand-in in place of each language model",
}


@dataclass(frozen=True)
class Audit:
    """What `rrmatrix audit` takes beside the selectors. With no nodes, the matrix file's."""

    nodes: tuple[Path, ...] = ()
    samples: tuple[Path, ...] = ()
    config: str | None = None
    """JSON."""
    remembers: bool = False
    appends: bool = False
    show_text: bool = False
    own_nodes: tuple[Path, ...] = ()
    """Those that the pipelines use."""
    live: bool = False
    fake_llm: bool = False

    @classmethod
    def parsed(cls, options: argparse.Namespace) -> Self:
        switches = {name: getattr(options, name) for name in _AUDIT_SWITCHES}
        samples, own = tuple(options.sample or ()), tuple(options.node or ())
        return cls(tuple(options.nodes), samples, options.config, own_nodes=own, **switches)

    def arguments(self) -> list[str]:
        words = [str(node.absolute() if str(node).startswith("-") else node) for node in self.nodes]
        words += [f"--sample={sample}" for sample in self.samples]
        words += [f"--node={node}" for node in self.own_nodes]
        words += [] if self.config is None else [f"--config={self.config}"]
        return words + [_flag(name) for name in _AUDIT_SWITCHES if getattr(self, name)]


@dataclass(frozen=True)
class Selectors:
    matrix: Path | None = None
    profile: str | None = None
    filters: tuple[tuple[str, tuple[str, ...]], ...] = ()
    reps: int | None = None
    published: bool | None = None
    """Whether the published run joins the diff. `None` leaves it to the command's default."""
    audit: Audit | None = None
    """If it is set, only the audit runs."""
    until_settled: bool | None = None
    budget: str | None = None
    """As it was written. For both, `None` leaves it to the profile."""
    workload: Path | None = None
    """In place of the matrix file's."""

    @classmethod
    def parsed(cls, options: argparse.Namespace) -> Self:
        given = ((name, getattr(options, name)) for name in _FILTERS)
        filters = tuple((name, tuple(values)) for name, values in given if values)
        audit = Audit.parsed(options) if getattr(options, "audits", False) else None
        others = {name: getattr(options, name, None) for name in (*_SINGLE, *_SWITCHES)}
        return cls(filters=filters, audit=audit, **others)

    def arguments(self) -> list[str]:
        """The command line that gives these selectors."""
        pairs = [(name, getattr(self, name)) for name in _SINGLE if getattr(self, name)]
        pairs += [(name, value) for name, values in self.filters for value in values]
        words = [word for name, value in pairs for word in (f"--{name}", str(value))]
        for name, (yes, no) in _SWITCHES.items():
            if getattr(self, name) is not None:
                words.append(yes if getattr(self, name) else no)
        return [*self.audit.arguments(), *words] if self.audit else words


def add_matrix_option(parser: argparse._ActionsContainer, help_text: str = _MATRIX_HELP) -> None:
    parser.add_argument("--matrix", type=Path, metavar="FILE", help=help_text)


def add_selectors(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("selectors", "Filters are exact, and may be repeated.")
    add_matrix_option(group)
    group.add_argument("--profile", metavar="NAME", help="a profile of the matrix file")
    help_text = "run this node in place of the shipped workload"
    group.add_argument("--workload", type=Path, metavar="DIR", help=help_text)
    for name, help_text in _FILTERS.items():
        group.add_argument(f"--{name}", action="append", help=help_text)


def add_reps_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--reps", type=int, metavar="N", help="reps of each trial")
    help_text = "stop repeating a trial once no verdict needs more of it; reps are the ceiling"
    parser.add_argument("--until-settled", action=argparse.BooleanOptionalAction, help=help_text)
    help_text = "spend this long, such as 15m, where the verdicts are least sure"
    parser.add_argument("--budget", metavar="TIME", help=help_text)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    add_selectors(parser)
    add_reps_options(parser)
    add_out_option(parser)
    add_published_options(parser)


def add_out_option(parser: argparse.ArgumentParser) -> None:
    help_text = "the run folder; naming it again resumes (default: a new one in runs/)"
    parser.add_argument("--out", type=Path, metavar="DIR", help=help_text)


def add_audit_options(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(audits=True)
    help_text = "a node's folder, or a .pipe file (default: the matrix file's `nodes` and `pipes`)"
    parser.add_argument("nodes", nargs="*", type=Path, metavar="NODE_DIR|FILE.pipe", help=help_text)
    help_text = "send this in place of the node's test cases; may be repeated"
    parser.add_argument("--sample", type=Path, action="append", metavar="FILE", help=help_text)
    help_text = "the folder of a node of your own that the pipeline uses; may be repeated"
    parser.add_argument("--node", type=Path, action="append", metavar="DIR", help=help_text)
    parser.add_argument("--config", metavar="JSON", help="the node's config, as one JSON object")
    for name, help_text in _AUDIT_SWITCHES.items():
        parser.add_argument(_flag(name), action="store_true", help=help_text)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def add_published_options(parser: argparse.ArgumentParser) -> None:
    for flag, value, help_text in (
        ("--with-published", True, "add the published macOS run to the diff (downloaded once)"),
        ("--no-published", False, "leave it out: the default, except in the *_matrix sessions"),
    ):
        parser.add_argument(
            flag, dest="published", action="store_const", const=value, help=help_text
        )
