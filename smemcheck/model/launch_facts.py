"""This module works out what a launch's values decide about a kernel, and how that adds up over its launches."""

import itertools

from msgspec.structs import astuple, replace

from smemcheck.model.kernel import Kernel, Pass
from smemcheck.model.threads import Fact, Race, ThreadFacts
from smemcheck.model.variables import merged


def in_any_launch(kernel: Kernel) -> Kernel:
    """Return what all launches of it share. Guessed and compiled kernels are told apart by all their facts."""
    if kernel.probed or kernel.compiled_facts:
        return kernel
    passes = {
        direction: replace(usage, threads=ThreadFacts(), accesses=(), execution=None, variables=())
        for direction, usage in kernel.passes()
    }
    return replace(kernel, forward=passes["forward"], backward=passes.get("backward"))


def has_thread_facts(kernel: Kernel) -> bool:
    return any(
        usage.threads != ThreadFacts() or (usage.execution and usage.execution.faults) for _, usage in kernel.passes()
    )


def with_facts_of(one: Pass, other: Pass) -> Pass:
    """A fault that both show keeps its first witness."""
    by_fault = _by_fault(one.threads)
    for fault, facts in _by_fault(other.threads).items():
        if fault not in by_fault or (_is_sure(facts) and not _is_sure(by_fault[fault])):
            by_fault[fault] = facts
    threads = ThreadFacts.of(list(itertools.chain(*by_fault.values())))
    added = tuple(each for each in other.accesses if each not in one.accesses)
    execution = one.execution.merged(other.execution) if one.execution else other.execution
    variables = merged(one.variables + other.variables) if one.variables != other.variables else one.variables
    accesses, banks = one.accesses + added, one.banks or other.banks
    return replace(one, threads=threads, accesses=accesses, execution=execution, variables=variables, banks=banks)


def _by_fault(threads: ThreadFacts) -> dict[object, list[Fact]]:
    found: dict[object, list[Fact]] = {}
    for fact in itertools.chain(*astuple(threads)):
        sites = (fact.first.site, fact.second.site) if isinstance(fact, Race) else fact.site
        found.setdefault((type(fact), sites), []).append(fact)
    return found


def _is_sure(facts: list[Fact]) -> bool:
    return any(fact.basis == "witness" for fact in facts)
