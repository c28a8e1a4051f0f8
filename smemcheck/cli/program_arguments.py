"""What follows a program's name is the program's, even where it is spelled like an option of smemcheck's."""

from argparse import ArgumentParser, Namespace

_SEPARATOR = "--"
_OF_EVERY_PROGRAM = ("--help", "--version")


def take_program(options: Namespace, parser: ArgumentParser) -> list[str]:
    """Drop the `--` before the program's name. Without one, return the options of `parser` that follow the name."""
    words = [*(options.module or ()), *options.program]
    if options.module is None and words[:1] == [_SEPARATOR]:
        words = words[1:]
        options.module, options.program = (words[1:], []) if words[:1] == ["-m"] else (None, words)
        return []
    names = dict.fromkeys(word.partition("=")[0] for word in words[1:] if word.startswith("--"))
    return [name for name in names if name in parser._option_string_actions and name not in _OF_EVERY_PROGRAM]


def note_on(misplaced: list[str]) -> str:
    return (
        f"note: {', '.join(f'`{name}`' for name in misplaced)} went to the program, and not to smemcheck, whose "
        f"options go before the program's name; `{_SEPARATOR}` before the name hides this note"
    )
