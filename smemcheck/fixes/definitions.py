"""These remedies add a helper to a file or change a kernel's decorator."""

import ast
from collections.abc import Callable

from smemcheck.fixes.draft import Draft, EditSite, words_of
from smemcheck.fixes.source import Unfixable
from smemcheck.fixes.syntax import arguments_of, callee, names_in, unused_name
from smemcheck.model.remedies import DisableBackward, Reserve

_SYNC = "WP_TILE_SYNC();"


def reserve(draft: Draft, remedy: Reserve) -> None:
    site = draft.at(remedy.kernel)
    warp = site.warp

    def definition(name: str) -> list[str]:
        return [
            f"@{warp}.func",
            f"def {name}():",
            f"{site.indent_unit}# Unused on purpose: it makes Warp request bytes that it would leave out.",
            f'{site.indent_unit}{warp}.tile_zeros(shape={remedy.size}, dtype={warp}.uint8, storage="shared")',
        ]

    name = _define(site, "reserve_shared", definition, site.top_level())
    body = site.function.body
    if ast.get_docstring(site.function) is None:
        site.insert_above(body[0], [f"{name}()"])
    else:
        site.insert_after(body[0], [f"{name}()"])
    site.commit()


def barrier_call(site: EditSite) -> str:
    """Warp has no builtin for it, and never calls the adjoint of a native function that has no parameter."""
    return _native_call(site, "sync_block", [_SYNC, _SYNC], parameter="for_adjoint: int = 0")


def first_thread_call(site: EditSite) -> str:
    """Unlike `wp.tid()`, it does not depend on how the kernel is launched."""
    return _native_call(site, "is_first_thread", ["return WP_TILE_THREAD_IDX == 0;"], result=" -> bool")


def _native_call(site: EditSite, wanted: str, snippets: list[str], *, parameter: str = "", result: str = "") -> str:
    """`snippets` are the forward one and the adjoint. The file's own helper is used if it has the same."""
    earlier = site.source.tree.body[: site.source.tree.body.index(site.top_level()) + 1]
    functions = [each for each in earlier if isinstance(each, ast.FunctionDef)]
    for function in functions:
        is_visible = site.scope.outer.resolved(ast.Name(function.name)) is function
        has_adjoint = bool(function.args.args) or not parameter or not site.scope.may_be_differentiated
        if _snippets_of(function) == snippets and is_visible and has_adjoint:
            return f"{function.name}()"

    def definition(name: str) -> list[str]:
        arguments = ", adj_snippet=".join(f'"{each}"' for each in snippets)
        return [f"@{site.warp}.func_native({arguments})", f"def {name}({parameter}){result}: ..."]

    # Above the file's first Warp function, every later fix can use it too.
    decorated = (each for each in functions if site.warp in names_in(*each.decorator_list))
    return f"{_define(site, wanted, definition, next(decorated, site.top_level()))}()"


def _snippets_of(function: ast.FunctionDef) -> list[str]:
    match function:
        case ast.FunctionDef(args=parameters, decorator_list=[ast.Call() as native]) if callee(
            native
        ) == "func_native" and len(parameters.args) == len(parameters.defaults):
            return [str(each.value).strip() for each in arguments_of(native) if isinstance(each, ast.Constant)]
    return []


def _define(site: EditSite, wanted: str, definition: Callable[[str], list[str]], above: ast.stmt) -> str:
    name = unused_name(wanted, words_of(site.source))
    lines = definition(name)
    imports = (each for each in ast.walk(site.top_level()) if isinstance(each, ast.alias))
    if any(site.warp == (each.asname or each.name) for each in imports):  # Warp is only known inside the factory
        site.insert_above(site.function, [*lines, ""])
    else:
        site.insert_above(above, [*lines, "", ""])
    return name


def disable_backward(draft: Draft, remedy: DisableBackward) -> None:
    site = draft.at(remedy.kernel)
    draft.doubt("the kernel then has no gradients")
    for decorator in site.function.decorator_list:
        match decorator:
            case ast.Attribute(attr="kernel") | ast.Name(id="kernel"):
                site.replace(decorator, f"{site.text(decorator)}(enable_backward=False)")
            case ast.Call(args=[]) if callee(decorator) == "kernel":
                _set_keyword(site, decorator, "enable_backward", "False")
            case _:
                continue
        site.commit()
        return
    raise Unfixable("the kernel is not made by a `@wp.kernel` decorator")


def _set_keyword(site: EditSite, call: ast.Call, name: str, value: str) -> None:
    source = site.source
    for keyword in call.keywords:
        if keyword.arg == name:
            site.replace(keyword.value, value)
            return
    if not call.keywords:
        site.splice(source.end(call) - 1, source.end(call) - 1, f"{name}={value}")
        return
    last = call.keywords[-1]
    separator = source.newline(last) + source.indentation(last) if source.starts_line(last) else " "
    site.splice(source.start(last), source.start(last), f"{name}={value},{separator}")
