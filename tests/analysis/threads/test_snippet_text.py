"""Text that the snippet reader does not understand hides nothing around it, and is never counted as proved."""

import itertools
import re

import pytest

import smemcheck
from tests.support import RELEASE, rules

pytestmark = pytest.mark.skipif(RELEASE < (1, 20), reason="written in the language of Warp 1.20")

KERNEL = '''
import warp as wp

@wp.func_native(r"""
{snippet}
""")
def native(row: wp.tile[float, 64], x: float): ...

@wp.kernel(enable_backward=False)
def kernel(src: wp.array(dtype=float)):
    native(wp.tile_load(src, shape=64, storage="shared"), src[0])
'''
FAULTS = {
    "divergent-barrier": "if (threadIdx.x < 32) __syncthreads();",
    "tile-overrun": "x = row.data(threadIdx.x + 1);",
    "data-race": "x = row.data(63 - threadIdx.x);\n{unrelated}\nrow.data(threadIdx.x) = x;",
}
UNRELATED = {
    "macro": "#define UNUSED 1",
    "macro of several lines": "#define UNUSED(a) { \\\n  __syncthreads(); \\\n  return; }",
    "comments": '// #define A {\n/* return; " */ // \\\n return;',
    "literals": """char a = '"', b = '{', c = ';'; const char* d = "} // return;"; auto e = R"(" {)";""",
    "initialiser": "float pair[2] = {1.0f, 2.0f};",
    "do": "do { x += 1.0f; } while (0);",
    "switch": "switch (int(x)) { case 0: x = 1.0f; break; default: break; }",
    "goto": "if (x > 0.0f) goto next; x = -x; next: ;",
    "lambda": "auto twice = [&](float y) { return 2.0f * y; }; x = twice(x);",
    "struct": "struct Pair { float a, b; };",
    "range for": "float all[2]; for (float& each : all) { each = 0.0f; }",
    "assembly": 'asm volatile("mov.u32 %0, 0;" : "=f"(x));',
    "warp collectives": "__syncwarp(); x = __shfl_sync(0xffffffff, x, 0);",
    "unread index with no barrier under it": "int half = threadIdx.x < 32 ? 0 : 1; if (half) x = -x;",
    "choice with no middle": "int one = int(x) ?: 1;",
    "variable named sync": "bool sync = false; sync = !sync;",
}
SPELLINGS = {
    "macro for the barrier": "#define WAIT() __syncthreads()\nif (threadIdx.x < {threads}) WAIT();",
    "macro bound": "#define HALF {threads}\n#define FIRST(n) (threadIdx.x < n)\nif FIRST(HALF) __syncthreads();",
    "macro that is a statement": "#define WAIT do {{ __syncthreads(); }} while (0)\nif (threadIdx.x < {threads}) WAIT;",
    "do": "int k = threadIdx.x; do {{ __syncthreads(); k += {threads}; }} while (k < 64);",
    "switch": "switch (threadIdx.x / {threads}) {{ case 2: break; case 0: x = 1.0f; case 3: __syncthreads(); }}",
    "literal with a suffix": "if (threadIdx.x < {threads}u) __syncthreads();",
    "integer of a fixed width": "const uint32_t me = threadIdx.x; if (me < {threads}) __syncthreads();",
    "two declarators": "int one = min(1, 2), me = threadIdx.x; if (me < {threads} * one) __syncthreads();",
    "assembly": 'if (threadIdx.x < {threads}) asm volatile("bar.sync 0;" ::: "memory");',
    "default": "switch (threadIdx.x / {threads}) {{ case 1: break; default: __syncthreads(); }}",
    "in a lambda": "auto f = [&](float y) {{ if (threadIdx.x < {threads}) __syncthreads(); return y; }}; x = f(x);",
    "range for": "float all[2] = {{x, x}}; for (float y : all) {{ if (threadIdx.x < {threads}) __syncthreads(); }}",
    "hint": "WP_PRAGMA_UNROLL for (int k = 0; k < 2; ++k) {{ if (threadIdx.x < {threads}) __syncthreads(); }}",
    "break": "for (int k = 0; k < 2; ++k) {{ if (threadIdx.x >= {threads}) break; __syncthreads(); }}",
    "after an undecided return": "#if defined(SKIP)\nreturn;\n#endif\nif (threadIdx.x < {threads}) __syncthreads();",
    "lambda": "auto wait = [&]() {{ __syncthreads(); }}; if (threadIdx.x < {threads}) wait();",
    "member function": "struct Team {{ void wait() {{ __syncthreads(); }} }}; "
    "if (threadIdx.x < {threads}) Team().wait();",
    "goto": "if (threadIdx.x >= {threads}) goto end; __syncthreads(); end: ;",
    "return from a lambda": "auto f = [&] {{ if (threadIdx.x >= {threads}) return; __syncthreads(); }}; f();",
    "conditional operator": "threadIdx.x < {threads} ? __syncthreads() : void();",
    "typedef": "typedef int Id; Id me = threadIdx.x; int n = me + 1; if (n <= {threads}) __syncthreads();",
    "count from a choice": "int n = threadIdx.x < {threads} ? 1 : 2; for (; n > 0; --n) __syncthreads();",
    "named barrier": 'if (threadIdx.x < ({threads} & ~31)) asm volatile("bar.sync 1, 64;");',
    "reads as a template": "int me = threadIdx.x, n = {threads}; if (me < n && n > (1)) __syncthreads();",
    "architecture": "#if __CUDA_ARCH__ >= 300 && !defined(OLD)\nif (threadIdx.x < {threads})\n#endif\n__syncthreads();",
    "continue in a switch": "for (int k = 0; k < 2; ++k) {{ switch (threadIdx.x / {threads}) {{ case 1: continue; }}"
    " __syncthreads(); }}",
}
UNFOLLOWED_BARRIERS = {
    "jump backwards": "again: __syncthreads(); if (--x > threadIdx.x) goto again;",
    "unread condition": "if (mystery(threadIdx.x)) __syncthreads();",
    "unread condition with no argument": "if (mystery()) __syncthreads();",
    "unread test of the thread": "if (sinf(threadIdx.x) > 0.0f) __syncthreads();",
    "constructor": "struct Team { Team() { __syncthreads(); } }; if (threadIdx.x < 32) Team all;",
    "does not parse": "if (threadIdx.x < 32) __syncthreads() @;",
    "depends on the build": "#ifdef WP_SOMETHING\n__syncthreads();\n#endif",
    "mbarrier": 'asm volatile("mbarrier.arrive.shared.b64 _, [%0];" :: "r"(0));',
    "named barrier from two statements": 'if (threadIdx.x < 32) asm("bar.arrive 1, 64;"); else asm("bar.sync 1, 64;");',
    "macros that double": "#define A0 __syncthreads();\n"
    + "".join(f"#define A{new} {f'A{old} ' * 200}\n" for old, new in itertools.pairwise(range(9)))
    + "A8",
    "lambdas that double": "auto f0 = [] { __syncthreads(); };"
    + "".join(f"auto f{new} = [&] {{ f{old}(); f{old}(); }};" for old, new in itertools.pairwise(range(40)))
    + "f39();",
}
UNPROVED = {
    "index from data": "__shared__ float own[32]; own[int(x)] = x;",
    "pointer given to unknown code": "__shared__ float own[32]; fill(own);",
    "tile given to unknown code": "fill(row);",
    "type of unknown size": "__shared__ Thing own[32]; own[0].x = x;",
    "access under an unread test": "if (mystery(x)) row.data(mystery(x)) = x;",
    "stored address": "__shared__ float own[32]; __shared__ float* where; if (threadIdx.x == 0) where = own;",
}


def each_text(table):
    return pytest.mark.parametrize("text", table.values(), ids=table)


def analyzed(workspace, snippet):
    return smemcheck.analyze(workspace.load(KERNEL.format(snippet=snippet)).kernel, 64, dim=[1], compile="never")


@each_text(UNRELATED)
def test_unrelated_text_hides_no_fault(workspace, text):
    faults = "\n".join(FAULTS[rule] for rule in ("data-race", "divergent-barrier", "tile-overrun"))
    report = analyzed(
        workspace, text + "\n{" + faults.format(unrelated="{\n" + text.replace("next", "on") + "\n}") + "}"
    )
    assert sorted(each.rule for each in report.findings) == sorted(FAULTS)


@each_text(SPELLINGS)
def test_a_divergent_barrier_in_another_spelling(workspace, text):
    faulty, sound = (analyzed(workspace, text.format(threads=threads)) for threads in (48, 64))
    assert (rules(faulty), sound.findings) == (["divergent-barrier"], ())


@each_text(UNFOLLOWED_BARRIERS)
def test_a_barrier_behind_control_flow_that_is_not_followed_is_unchecked(workspace, text):
    (finding,) = analyzed(workspace, text).findings
    assert finding.rule == "unchecked" and re.search("barrier|__syncthreads|whether all threads reach", finding.message)


@each_text(UNPROVED)
def test_what_is_not_followed_is_counted_and_not_proved(workspace, text):
    report = analyzed(workspace, text)
    assert (report.findings, report.coverage.accesses.proved, report.coverage.accesses.total) == ((), 1, 2)


def test_a_warp_barrier_orders_the_threads_of_a_warp(workspace):
    report = analyzed(workspace, "x = row.data(threadIdx.x ^ 1); __syncwarp(); row.data(threadIdx.x) = x;")
    assert report.findings == ()


def test_a_finding_has_the_lines_of_the_statement_and_of_the_call(workspace):
    snippet = "__shared__ float own[32];\n#define OWN(i) \\\n    own[i]\n/* one\n two */\nOWN(threadIdx.x) = x;"
    (finding,) = analyzed(workspace, snippet).findings
    sources = [each.source.strip() for each in finding.related]
    assert sources[:2] == ["OWN(threadIdx.x) = x;", "__shared__ float own[32];"] and sources[2].startswith("native(")


def test_a_line_that_python_has_filled_in_is_found(workspace):
    program = KERNEL.format(snippet="__shared__ float own[{SIZE}];\nif (x > 0) {{\nown[threadIdx.x + {SIZE}] = x;\n}}")
    kernel = workspace.load("SIZE = 64\n" + program.replace('r"""', 'f"""')).kernel
    (finding,) = smemcheck.analyze(kernel, 64, dim=[1], compile="never").findings
    assert finding.related[0].source == "own[threadIdx.x + {SIZE}] = x;"
