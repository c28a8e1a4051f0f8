"""The commands share their options, and this module names those that were given to one which has no use for them."""

from argparse import Namespace

_OF_DISCOVERY = ("--block-dim", "--no-probe")  # a program's launches say what these stand in for
_OF_ANALYSIS = (*_OF_DISCOVERY, "--no-backward", "--compile", "--no-cache", "--allow-writes", "--jobs", "--timeout")
_IDLE = {
    "run": _OF_DISCOVERY,
    "sanitize": _OF_DISCOVERY,
    "sweep": ("--no-probe",),
    "gpus": (*_OF_ANALYSIS, "--strict", "--exit-zero", "--verbose"),
}


def note_on_idle(options: Namespace) -> str:
    """Return the note, or nothing."""
    programs = len(getattr(options, "program", ())) + len(getattr(options, "module", None) or ())
    given = dict.fromkeys(word.partition("=")[0] for word in options.typed[: len(options.typed) - programs])
    idle = [f"`{name}`" for name in given if name in _IDLE.get(options.command, ())]
    return f"note: `{options.command}` ignores {', '.join(idle)}" if idle else ""
