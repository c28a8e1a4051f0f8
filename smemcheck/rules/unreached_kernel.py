"""unreached-kernel"""

from smemcheck.core.findings import Finding
from smemcheck.core.source import Span, shown_path
from smemcheck.rules.rule import Rule

EXPLANATION = """A kernel that can reach shared memory is defined in the source, but was never instantiated.

Its sizes are not known until a factory is called or an overload is picked, so it was not checked.

Name its factory, or a script that launches it, in [tool.smemcheck]. The finding gives the lines."""


def finding_for(name: str, qualified_name: str, span: Span, advice: str) -> Finding:
    message = f"`{qualified_name}` can reach shared memory, and was not checked because nothing instantiated it"
    return Finding(RULE.name, "warning", name, None, None, shown_path(span.file), span.line, message, (), advice)


RULE = Rule("unreached-kernel", EXPLANATION)
