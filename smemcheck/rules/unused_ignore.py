"""unused-ignore"""

from smemcheck.core.errors import suggestion
from smemcheck.core.findings import Finding
from smemcheck.core.source import Span, shown_path
from smemcheck.rules.rule import Rule

EXPLANATION = """A suppression suppresses nothing.

It would hide the next real finding of that rule on this kernel.

Remove it."""


def finding_for(name: str, span: Span, ignored: str, rule_names: list[str]) -> Finding:
    message = f"`ignore[{ignored}]` on `{name}` suppresses nothing"
    advice = "remove it" if ignored in rule_names else f"there is no such rule.{suggestion(ignored, rule_names)}"
    return Finding(RULE.name, "warning", name, None, None, shown_path(span.file), span.line, message, (), advice)


RULE = Rule("unused-ignore", EXPLANATION)
