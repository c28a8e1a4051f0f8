"""For a launch that is differentiated, the interpreter also says what the backward pass makes of each statement."""

from collections import defaultdict
from functools import cached_property

from smemcheck.analysis import limits
from smemcheck.analysis.adjoints.flow import Activity, GradientFlow, Place, StaleValue
from smemcheck.analysis.adjoints.sweeps import gradient_flow
from smemcheck.analysis.domain.paths import Path
from smemcheck.analysis.events import Taped
from smemcheck.analysis.slicing.slicer import Slicer
from smemcheck.ir.program import Block, Call, Compute, Function, Operation, Statement, TileOperation, walk
from smemcheck.model.source import Label


class TapingSlicer(Slicer):
    """Its slices keep the statements behind each stale value, so that a run shows whether they are reached."""

    def __init__(self, plain: Slicer, kernel: Function) -> None:
        vars(self).update(vars(plain), _slices={})
        self._kernel = kernel
        self.past_limit: limits.PastLimit | None = None

    @cached_property
    def flow(self) -> GradientFlow:
        try:
            return gradient_flow(self._kernel)
        except limits.PastLimit as error:
            self.past_limit = error
            return GradientFlow({}, {}, Activity())

    @cached_property
    def watched(self) -> set[Statement]:
        """These are the statements behind the stale values, and the calls that lead to them."""
        places = {place for each in self.flow.stale for place in (each.user, each.cause.reader, each.cause.writer)}
        spans = {span for place in places for span in place.calls}
        operations = (each for function in self.call_graph.reachable(self._kernel) for each in function.operations)
        return {place.statement for place in places} | {each for each in operations if each.span in spans}

    @cached_property
    def _stale(self) -> dict[Place, dict[StaleValue, Activity]]:
        found = defaultdict[Place, dict[StaleValue, Activity]](dict)
        for value, activity in self.flow.stale.items():
            found[value.user][value] = activity
        return dict(found)

    def _keeps_lanes(self) -> bool:
        return True

    def _is_seed(self, statement: Statement, for_result: bool) -> bool:
        return statement in self.watched or super()._is_seed(statement, for_result)

    def event_of(self, statement: Statement, calls: tuple[Label, ...], path: Path) -> Taped | None:
        """Every statement that can touch memory has one."""
        touches_memory = isinstance(statement, Operation) or (type(statement) is Compute and statement.effect != "none")
        if not touches_memory and statement not in self.watched:
            return None
        place = Place(statement, tuple(each.span for each in calls))
        flow = self.flow
        return Taped(
            place, path, flow.active.get(place), self._stale.get(place, {}), flow.whole, place in flow.retraced
        )

    def may_synchronize(self, block: Block) -> bool:
        """Tell whether the replay of this code can have a barrier, or a tile whose gradient is cleared with one."""
        for each in walk(block):
            if isinstance(each, Call) and self.summaries[each.callee].cooperates:
                return True
            if isinstance(each, TileOperation) and (each.role != "load" or each.tiles[0].shared):
                is_of_registers = each.role in ("map", "store", "fill") and not any(tile.shared for tile in each.tiles)
                if not is_of_registers:
                    return True
        return False
