"""This module tells where threads are ordered by a lock or a flag, which the search for races does not follow."""

import re
from collections.abc import Collection

from smemcheck.ir.program import Function
from smemcheck.model.threads import ArrayRace, Fact, Race

NOT_FOLLOWED = "a lock or a fence may order it, which is not followed"
_FENCE = re.compile(r"__threadfence|\bmembar\b|\bfence\.")
_LOCK = re.compile(r"(?s)\b(?:while|do|for)\b.*atomic_?(?:CAS|cas).*atomic_?(?:Exch|exch)")
_WAITS = re.compile(r"\bwhile\s*\([^;{]*\)\s*(?:;|\{\s*(?:__nanosleep\([^)]*\);)?\s*\})")


def may_be_ordered(fact: Fact, functions: Collection[Function]) -> bool:
    """`functions` are the kernel and all that it calls."""
    if not isinstance(fact, Race | ArrayRace):
        return False
    code = "\n".join(text for each in functions if each.native for text in each.native.snippets.values())
    names = {statement.name for each in functions for statement in each.computed_by.values()}
    has_lock, has_fence = bool(_LOCK.search(code)), bool(_FENCE.search(code))
    if isinstance(fact, ArrayRace):
        return has_lock or has_fence or {"atomic_cas", "atomic_exch"} <= names
    is_native = fact.first.site.is_native and fact.second.site.is_native
    return is_native and (has_lock or (has_fence and bool(_WAITS.search(code))))
