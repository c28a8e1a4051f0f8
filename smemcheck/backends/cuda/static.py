"""A kernel's static shared bytes, laid out as ptxas does."""

from smemcheck.backends.cuda.ptx.declarations import Variable, aligned
from smemcheck.backends.cuda.ptx.module import Function
from smemcheck.backends.cuda.ptx.program import Program
from smemcheck.core.model import Static


def static_bytes(program: Program, kernel: Function) -> Static:
    module, reach = program.module, program.reach(kernel)
    callees = sorted(reach.functions[1:], key=lambda function: function.line)
    used = [each for each in program.in_file_order(reach.shared) if not each.is_dynamic]
    linked, private = [each for each in used if each.linkage], [each for each in used if not each.linkage]
    variables = [*linked, *_shared_in([kernel]), *private, *_shared_in(callees)]
    if module.is_debug:
        variables.sort(key=lambda each: (-each.align, each.size))
    total = 0
    for variable in variables:
        total = aligned(total, variable.align) + variable.size
    # Dynamic memory follows, at the strictest alignment that any `extern __shared__` array in the file asks for.
    if aligns := module.dynamic_aligns | {each.align for each in variables if each.is_dynamic}:
        total = aligned(total, max(16, *aligns))
    unpadded = sum(variable.size for variable in variables)
    if reach.unseen:
        return Static(unpadded, None, False)
    if module.is_debug and (used or _shared_in(callees)) and len(module.kernels) > 1:
        # A debug build gives a variable the same offset in every kernel that uses it, which can leave holes.
        everything = [*module.shared.values(), *_shared_in([kernel, *program.device_functions])]
        return Static(unpadded, sum(each.size + max(16, each.align) for each in everything), False)
    return Static(total, total, True)


def has_dynamic_memory(program: Program, kernel: Function) -> bool:
    reach = program.reach(kernel)
    return any(each.is_dynamic for each in (*program.in_file_order(reach.shared), *_shared_in(reach.functions)))


def _shared_in(functions: list[Function]) -> list[Variable]:
    return [each for function in functions for each in function.variables if each.space == "shared"]
