"""Cutting each function down to the statements that its tile operations and barriers depend on."""

from dataclasses import dataclass, field, replace

from smemcheck.ir.program import (
    Change,
    Compute,
    Function,
    If,
    Jump,
    Loop,
    Operation,
    Statement,
    Value,
    walk,
)

SMALL = 32  # the size of a helper that costs next to nothing to follow
_STORES = ("array_store", "atomic_")


@dataclass
class Traits:
    """Of a function, with all that it calls."""

    cooperates: bool = False  # it has a tile operation or a barrier
    is_opaque: bool = False  # its result does not follow from its arguments and the arrays
    reads_arrays: bool = False
    returns_integers: bool = False
    size: int = 0  # its statements, with a loop counted as many
    has_several_indices: bool = False  # from `wp.tid()`
    stored: frozenset[str] = frozenset()  # the names of the arrays that it writes


@dataclass
class Slice:
    body: list[Statement]
    needed: set[Value]
    used: set[Value]  # by any statement of the whole function
    carried: dict[Loop, dict[Value, Value | None]] = field(default_factory=dict)  # with their steps
    masked_reads: dict[Operation, Operation] = field(default_factory=dict)  # each with the one scatter that it feeds


class Slicer:
    def __init__(self) -> None:
        self._traits: dict[Function, Traits] = {}
        self._slices: dict[tuple[Function, bool], Slice] = {}

    def traits(self, function: Function) -> Traits:
        if function not in self._traits:
            self._traits[function] = traits = Traits(is_opaque=function.snippets is not None)
            for statement in walk(function.body):
                traits.size += SMALL if isinstance(statement, Loop) else 1
                if isinstance(statement, Compute):
                    traits.is_opaque |= statement.name.startswith("atomic_")
                    traits.reads_arrays |= statement.name == "address" or "query" in statement.name
                    traits.has_several_indices |= statement.name == "tid" and len(statement.results) > 1
                    if statement.name.startswith(_STORES):
                        traits.stored |= {array_name(statement.operands[0])}
                elif isinstance(statement, Operation) and statement.callee is None and statement.name != "return":
                    traits.cooperates = True
            for helper in function.helpers():
                below = self.traits(helper)
                traits.cooperates |= below.cooperates
                traits.is_opaque |= below.is_opaque
                traits.reads_arrays |= below.reads_arrays
                traits.stored |= below.stored
                traits.size += below.size
            traits.cooperates |= function.has_tiles
            traits.returns_integers = _returns_integers(function)
        return self._traits[function]

    def slice(self, function: Function, *, for_result: bool) -> Slice:
        if (function, for_result) not in self._slices:
            self._slices[function, for_result] = _Cut(self, function, for_result).finish()
        return self._slices[function, for_result]


def _returns_integers(function: Function) -> bool:
    """Alone, or as parts of a vector or a struct."""
    returned = [value for each in function.operations if each.name == "return" for value in each.operands]
    wholes = [each for each in returned if each.scalar is None]
    for whole in wholes:
        made_by = whole.computed_by
        if made_by is not None and made_by.name.startswith(("vec", "struct")):
            returned += made_by.operands
    for change in walk(function.body) if wholes else ():
        if isinstance(change, Change) and change.field and change.target in wholes:
            returned += change.operands
    kinds = [value.scalar for value in returned]
    return function.snippets is not None or any(kind is not None and kind.kind != "float" for kind in kinds)


def array_name(value: Value) -> str:
    """The variable or field that an array or a view of it goes by."""
    while (source := value.computed_by) is not None and source.operands and source.name != "field":
        value = source.operands[0]
    return source.field if source else value.name


def inputs_of(statement: Statement) -> list[Value]:
    match statement:
        case Operation():
            return [*statement.operands, *statement.arguments.values()]
        case Compute():
            return statement.operands
        case Change():
            return [statement.target, *statement.operands]
        case If():
            return [statement.condition]
        case Loop():
            return [each for each in (statement.condition, statement.iterator) if each]
    return []


def changed_by_call(operation: Operation) -> list[Value]:
    """The caller's variables that a helper reaches through `wp.ref` parameters."""
    passed = zip(operation.callee.parameters if operation.callee else (), operation.operands, strict=False)
    return [value for parameter, value in passed if parameter.by_reference and parameter.tile is None]


def _outputs_of(statement: Statement) -> list[Value]:
    match statement:
        case Operation():
            return [*statement.results, *changed_by_call(statement)]
        case Compute():
            return [*statement.results, *statement.changes()]
        case Change():
            return [statement.target]
        case Loop() if statement.counter is not None:
            return [statement.counter]
    return []


def _only_scatter_of(read: Operation, users: dict[Value, list[Statement]]) -> Operation | None:
    """The masked write whose value is all that comes of a read."""
    values, scatters = list(read.results), set()
    for value in values:
        if value.is_mutable:
            return None
        for user in users.get(value, ()):
            if isinstance(user, Compute) and user.results and not user.name.startswith(_STORES):
                values += [each for each in user.results if each not in values]
            elif isinstance(user, Operation) and _is_only_masked_value(value, user):
                scatters.add(user)
            else:
                return None
    return scatters.pop() if len(scatters) == 1 else None


def _is_only_masked_value(value: Value, operation: Operation) -> bool:
    roles = [name for name, argument in operation.arguments.items() if argument is value]
    return "has_value" in operation.arguments and roles == ["value"]


class _Cut:
    def __init__(self, slicer: Slicer, function: Function, for_result: bool) -> None:
        self._slicer, self._routine, self._for_result = slicer, function, for_result
        self._parents: dict[Statement, If | Loop | None] = {}
        self._writers: dict[Value, list[Statement]] = {}
        self._jumps: dict[Loop | None, list[Statement]] = {}
        self._kept: set[Statement] = set()
        self._needed: set[Value] = set()
        self._index(function.body, None)

    def _index(self, block: list[Statement], parent: If | Loop | None) -> None:
        for statement in block:
            self._parents[statement] = parent
            for value in _outputs_of(statement):
                self._writers.setdefault(value, []).append(statement)
            if isinstance(statement, If):
                self._index([*statement.then, *statement.otherwise], statement)
            elif isinstance(statement, Loop):
                self._index([*statement.test, *statement.body], statement)
            elif isinstance(statement, Jump):
                self._jumps.setdefault(self._loop_around(statement), []).append(statement)
            elif isinstance(statement, Operation):
                for value in changed_by_call(statement):
                    value.is_mutable = True

    def _loop_around(self, statement: Statement) -> Loop | None:
        parent = self._parents[statement]
        while isinstance(parent, If):
            parent = self._parents[parent]
        return parent

    def _is_inside(self, statement: Statement | None, loop: Loop) -> bool:
        while statement is not None and statement is not loop:
            statement = self._parents[statement]
        return statement is loop

    def finish(self) -> Slice:
        statements = list(self._parents)
        seeds = [at for at, statement in enumerate(statements) if self._is_seed(statement)]
        pending = [statements[at] for at in seeds]
        # A return matters if one of those can come after it.
        for at, statement in enumerate(statements):
            is_return = isinstance(statement, Operation) and statement.name == "return"
            if is_return and seeds and (at < seeds[-1] or self._loop_around(statement)):
                pending.append(statement)
        while pending:
            pending += self._keep(pending.pop())
        users: dict[Value, list[Statement]] = {}
        for statement in statements:
            for value in inputs_of(statement):
                users.setdefault(value, []).append(statement)
        result = Slice([], self._needed, set(users))
        if any("has_value" in each.arguments for each in self._routine.operations):
            reads = [each for each in self._routine.operations if each.role == "read"]
            result.masked_reads = {read: scatter for read in reads if (scatter := _only_scatter_of(read, users))}
        result.body = self._copy(self._routine.body, result)
        return result

    def _is_seed(self, statement: Statement) -> bool:
        if not isinstance(statement, Operation):
            return False
        if statement.name == "return":
            return self._for_result
        return statement.callee is None or self._slicer.traits(statement.callee).cooperates

    def _keep(self, statement: Statement) -> list[Statement]:
        """What must be kept with it."""
        if statement in self._kept:
            return []
        self._kept.add(statement)
        more: list[Statement] = list(filter(None, [self._parents[statement]]))
        if isinstance(statement, Loop):
            more += self._jumps.get(statement, [])
        is_idle_return = isinstance(statement, Operation) and statement.name == "return" and not self._for_result
        for value in [] if is_idle_return else inputs_of(statement):
            writers = self._writers.get(value, [])
            loop = writers and (writers[0] if isinstance(writers[0], Loop) else self._loop_around(writers[0]))
            if loop and not self._is_inside(statement, loop):
                value.is_mutable = True  # each thread has the value of the turn on which it left
            if value not in self._needed:
                self._needed.add(value)
                more += writers
        return more

    def _copy(self, block: list[Statement], result: Slice) -> list[Statement]:
        kept: list[Statement] = []
        for statement in filter(self._kept.__contains__, block):
            if isinstance(statement, If):
                statement = replace(
                    statement,
                    then=self._copy(statement.then, result),
                    otherwise=self._copy(statement.otherwise, result),
                )
            elif isinstance(statement, Loop):
                whole = statement
                statement = replace(whole, test=self._copy(whole.test, result), body=self._copy(whole.body, result))
                result.carried[statement] = self._carried(whole)
            kept.append(statement)
        return kept

    def _carried(self, loop: Loop) -> dict[Value, Value | None]:
        carried: dict[Value, Value | None] = {}
        for statement in filter(self._kept.__contains__, walk([*loop.test, *loop.body])):
            is_rebinding = isinstance(statement, Operation) and statement.role == "rebind"
            for value in statement.operands[:1] if is_rebinding else _outputs_of(statement):  # type: ignore[union-attr]
                if value.is_mutable:
                    carried[value] = None if value in carried else self._step_of(statement, loop)
        return carried

    def _step_of(self, statement: Statement, loop: Loop) -> Value | None:
        """`step` for `i += step`, where every iteration ends with that and `step` is the same on each."""
        if not isinstance(statement, Change) or not statement.is_whole or self._parents[statement] is not loop:
            return None
        total = statement.operands[0].computed_by
        if total is None or total.name != "add" or total.operands[0] is not statement.target:
            return None
        step = total.operands[1]
        is_block_dim = step.computed_by is not None and step.computed_by.name == "block_dim"
        is_fixed = is_block_dim or not any(self._is_inside(each, loop) for each in self._writers.get(step, ()))
        return step if is_fixed else None
