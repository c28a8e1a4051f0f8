"""This module implements `smemcheck rule`."""

from argparse import Namespace

from smemcheck.cli.shared import write
from smemcheck.report.rule_page import rule_list, rule_page
from smemcheck.rules import all_rules
from smemcheck.support.errors import UsageError, suggestion


def execute(options: Namespace) -> int:
    rules = all_rules()
    if options.name is None:
        write(rule_list(rules.values()), None)
    elif options.name in rules:
        write(rule_page(rules[options.name]), None)
    else:
        hint = suggestion(options.name, list(rules))
        raise UsageError(f"there is no rule `{options.name}`.{hint} `smemcheck rule` lists them.")
    return 0
