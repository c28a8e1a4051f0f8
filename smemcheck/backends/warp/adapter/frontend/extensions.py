"""What a program has added to Warp itself."""

from smemcheck.backends.warp.adapter.internals import context


def external_builtins() -> dict[str, str]:
    """The builtins from `warp.experimental.build.add_builtin`, by their name in C++."""
    found: dict[str, str] = {}
    for function in list(context.builtin_functions.values()):
        if getattr(function, "_has_external_builtin_contract", False):
            added = [each for each in function.overloads if hasattr(each, "_external_builtin_contract")]
            found |= {each.namespace + each.native_func: each.key for each in added}
    return found
