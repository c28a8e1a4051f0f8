"""Programs whose threads diverge or race, among code that a careless rewrite would disturb."""

from tests.fixes.generated.program import Program, block, some

_START = [
    't = wp.tile_load(src, shape=32, storage="shared")',
    "tail = t[16:32]",
    "x = src[32 + lane]",
    "k = lane",
    "p = wp.vec3(x, 2.0 * x, 3.0 * x)",
    "ray = Ray()",
    "ray.energy = x",
    "state = wp.rand_init(7, lane)",
    "y = big[lane]",
]
_END = ["wp.tile_store(dst, t)", "dst[32 + lane] = x + p.x + p.y + p.z + ray.energy + float(k)"]
_CONDITIONS = ["lane < 20", "lane % 3 == 0 and lane < 20", "k < 20", "not lane >= 12", "lane == 0"]
_DATA_CONDITIONS = [
    "x > 1.5",
    "p.x > 1.5",
    "p[1] > 3.0",
    "ray.energy > 1.5",
    "wp.randf(state) < 0.6",
    "src[lane] > 1.5",
]
_VALUES = ["x", "2.0 * x", "x * x", "p.z", "p[1]", "ray.energy", "squared(x)", "wp.sqrt(x)", "float(k)", "src[lane]"]
_CHANGES = ["x = x * 0.5", "x += 1.0", "p.z -= 0.5", "p[0] = 0.0", "p = p * 2.0", "ray.energy = 0.25", "k = 31 - k"]
_FORWARD_CHANGES = ["halve(x)", "x += wp.randf(state)"]
_TILE_READS = ["x += t[19 - lane]", "x += tail[lane % 16]", "x += peek(t, 31 - lane)"]


def _changes(random, has_gradients):
    return some(random, _CHANGES if has_gradients else _CHANGES + _FORWARD_CHANGES)


def _scattered(condition, before, index, sign, value, after):
    """The write between the two halves of its branch, with each operand taken where the author wrote it."""
    operand = {"=": "{0}", "+=": "{0}", "-=": "-({0})", "*=": "t[at] * ({0})"}[sign].format(value)
    builtin = "tile_scatter_add" if sign in ("+=", "-=") else "tile_scatter_masked"
    return [
        f"taken = {condition}",
        "at = int(0)",
        "given = float(0.0)",
        *block("if taken:", *before, f"at = ({index} + 32) % 32", f"given = {operand}"),
        f"wp.{builtin}(t, at, given, taken)",
        *block("if taken:", *after),
    ]


def guarded_write(random):
    has_gradients = random.random() < 0.4
    condition = random.choice(random.choice([_CONDITIONS, _DATA_CONDITIONS]))
    values = _VALUES + (["x * y"] * 3 if condition in _CONDITIONS else []) + ["wp.randf(state)"]
    index = random.choice(["lane", "lane", "lane", "lane", "k", "k", "31 - lane", "lane + shift", "lane + BACK"])
    sign = random.choice(["=", "=", "+=", "-=", *([] if has_gradients else ["*="])])
    value, before, after = random.choice(values), _changes(random, has_gradients)[:1], _changes(random, has_gradients)
    if not has_gradients and random.random() < 0.3:
        after.insert(random.randint(0, len(after)), random.choice(_TILE_READS))
    body = [*before, f"t[{index}] {sign} {value}", *after]
    faulty, meant = block(f"if {condition}:", *body), _scattered(condition, before, index, sign, value, after)
    form = random.choice(["if", "if", "if", "loop", "continue"])
    if form == "continue":
        faulty = [*block(f"if not ({condition}):", "continue"), *body]
    if form != "if" and not any(each.startswith("k =") for each in body):
        faulty, meant = block("for step in range(2):", *faulty), block("for step in range(2):", *meant)
    elif form != "if":
        faulty = block(f"if {condition}:", *body)
    return Program([*_START, *faulty, *_END], [*_START, *meant, *_END], has_gradients)


def ragged_loop(random):
    has_gradients = random.random() < 0.4
    start = ['t = wp.tile_zeros(shape=50, dtype=float, storage="shared")', "x = src[lane]", "total = float(0.0)"]
    value = random.choice(["src[i]", "src[i] * src[i]", "x * src[i]", "x", "total + x"])
    before = some(random, ["total += src[i]", "x = x * src[i]", "dst[64 + lane] += src[i]"], 1)
    end = ["wp.tile_store(dst, t)", "dst[96 + lane] = total + x"]
    work = [*before, f"t[i] = {value}"]
    rounds = [
        "i = 32 * step + lane",
        "given = float(0.0)",
        *block("if i < 50:", *before, f"given = {value}", "last = i"),
        "wp.tile_scatter_masked(t, i, given, i < 50)",
    ]
    meant = ["last = int(0)", *block("for step in range(2):", *rounds)]
    stride = random.choice(["32", "wp.block_dim()"])
    if random.random() < 0.25:
        faulty = ["i = lane", *block("while i < 50:", *work, f"i += {stride}")]
    else:
        faulty = block(f"for i in range(lane, 50, {stride}):", *work)
        if random.random() < 0.2:
            faulty, meant = [*faulty, "x += float(i)"], [*meant, "x += float(last)"]
    return Program([*start, *faulty, *end], [*start, *meant, *end], has_gradients)


def guarded_loop(random):
    has_gradients = random.random() < 0.4
    count = random.choice(["3", "3", "3 - shift"])
    before = some(random, ["x += src[j]", "x = x * src[j]", "p.x += src[j]"], 1)
    value, condition = random.choice(["x", "src[j] * x", "p.x"]), random.choice(["lane == 0", "k == 1", "lane < 4"])
    index = "j" if "==" in condition else "6 * lane + j"
    faulty = block(f"if {condition}:", *block(f"for j in range({count}):", *before, f"t[{index}] = {value}"))
    meant = block(f"for j in range({3 if count == '3' else 6}):", *_scattered(condition, before, index, "=", value, []))
    return Program([*_START, *faulty, *_END], [*_START, *meant, *_END], has_gradients)


def guarded_reduction(random):
    has_gradients = random.random() < 0.4
    condition = random.choice(_CONDITIONS + _DATA_CONDITIONS)
    operand = random.choice(["t", "t", "tail", "t * t", "t + t", "wp.tile_map(wp.sin, t)", "t * x", "wp.tile(x)"])
    reduction = f"wp.{random.choice(['tile_sum', 'tile_sum', 'tile_max'])}({operand})[0]"
    before, use = _changes(random, has_gradients), random.choice(["x += s", "dst[64 + lane] = s * x"])
    first = [f"taken = {condition}", *block("if taken:", *before)]
    match random.choice(["named", "inline", "return", "stale"]):
        case "named":
            faulty = block(f"if {condition}:", *before, f"s = {reduction}", use)
            meant = [*first, f"s = {reduction}", *block("if taken:", use)]
        case "inline":
            faulty = block(f"if {condition}:", *before, use.replace("= s", f"= {reduction}"))
            meant = [*first, f"s = {reduction}", *block("if taken:", use)]
        case "return":
            faulty = [*block(f"if not ({condition}):", "return"), *before, f"dst[lane] = x * {reduction}"]
            meant = [*first, f"s = {reduction}", *block("if taken:", "dst[lane] = x * s")]
            return Program([*_START, *faulty], None if "x" in operand else [*_START, *meant], has_gradients)
        case _:  # each thread keeps the value of the iteration that picked it
            picked = block("if lane % 2 == step:", f"s = {reduction}", "k += 1")
            kept = [f"now = {reduction}", *block("if lane % 2 == step:", "s = now", "k += 1")]
            faulty, meant = ([*block("for step in range(2):", "t += t", *each), "x += s"] for each in (picked, kept))
    # With a value of each thread's own, the threads that the branch leaves out may or may not be meant to count.
    return Program([*_START, *faulty, *_END], None if "x" in operand else [*_START, *meant, *_END], has_gradients)


def guarded_read(random):
    condition = random.choice(_CONDITIONS + _DATA_CONDITIONS[:4])
    index, before = random.choice(["lane", "k", "31 - lane", "3", "(lane + 5) % 32"]), _changes(random, True)
    use = random.choice(["dst[64 + lane] = {} * x", "x += {}", "p.y = squared({})", "if {} > 1.5:\n    x = x * x"])
    faulty = block(f"if {condition}:", *before, use.format(f"t[{index}]"))
    meant = [
        f"taken = {condition}",
        *block("if taken:", *before),
        f"got = t[{index}]",
        *block("if taken:", use.format("got")),
    ]
    return Program([*_START, *faulty, *_END], [*_START, *meant, *_END], True)


# Threads of one warp run in step, so a race takes two.
_WIDE_START = ['t = wp.tile_load(src, shape=64, storage="shared")', "tail = t[48:64]", "x = src[63 - lane]", "k = lane"]
_WIDE_END = ["wp.tile_store(dst, t)", "dst[64 + lane] = x"]


def race(random):
    has_gradients = random.random() < 0.5
    read = random.choice(["t[(lane + 1) % 64]", "t[63 - lane]", "tail[lane % 16]", "peek_wide(t, 63 - lane)", "t[0]"])
    value = random.choice(["{}", "{} * x", "{} + float(k)", "squared({})"]).format(read)
    index, sign = random.choice(["lane", "lane", "k", "63 - lane"]), random.choice(["=", "=", "+=", "-="])
    meant = [f"given = {value}", "wait(lane)", f"t[{index}] {sign} given"]
    faulty = random.choice([[f"t[{index}] {sign} {value}"], [meant[0], meant[2]]])
    if random.random() < 0.3:
        faulty, meant = (block("for step in range(2):", *each) for each in (faulty, meant))
    return Program([*_WIDE_START, *faulty, *_WIDE_END], [*_WIDE_START, *meant, *_WIDE_END], has_gradients, threads=64)


def shared_update(random):
    """Once for the block, or once for each thread?"""
    faulty = random.choice(
        [
            ["t[0] = t[0] + 1.0"],
            ["old = t[3]", "t[3] = old * 2.0"],
            ["bin = lane % 4", "t[bin] = t[lane % 4] + 1.0"],
            ["t[lane % 4] = t[lane % 4] + x"],
            ["t[0] += 0.5"],
        ]
    )
    return Program([*_WIDE_START, *faulty, *_WIDE_END], None, False, threads=64)


def sweep(random):
    """A loop that shares out the elements. One thread alone gives the same as many only if it reads ahead."""
    has_gradients = random.random() < 0.4
    read = random.choice(["wp.min(i + 1, 64 - 1)", "wp.min(i + 7, 64 - 1)", "wp.max(i - 1, 0)", "(i + 1) % 64"])
    value = random.choice(["{0}[{1}]", "{0}[i] + {0}[{1}]", "{0}[{1}] * src[i]"])
    write = f"t[i] = {value.format('t', read)}"
    faulty = random.choice(
        [
            block("for i in range(lane, 64, wp.block_dim()):", write),
            block("for step in range(2):", "i = step * 32 + lane", write),
            ["i = lane", *block("while i < 64:", write, "i += 32")],
        ]
    )
    start, end = ['t = wp.tile_load(src, shape=64, storage="shared")'], ["wp.tile_store(dst, t)"]
    meant = [
        'old = wp.tile_load(src, shape=64, storage="shared")',
        *block("for step in range(2):", "i = step * 32 + lane", f"t[i] = {value.format('old', read)}"),
    ]
    return Program([*start, *faulty, *end], [*start, *meant, *end] if "min" in read else None, has_gradients)


def native_write(random):
    write, changes = f"fill(t, lane, {random.choice(_VALUES)})", _changes(random, False)
    read = random.choice(["x += t[31 - lane]", "x += tail[lane % 16]", "x += peek(t, (lane + 1) % 32)"])
    faulty, meant = [write, *changes, read], [write, "wait(lane)", *changes, read]
    return Program([*_START, *faulty, *_END], [*_START, *meant, *_END], False)


def unwritten(random):
    reduction = random.choice(["tile_sum", "tile_min", "tile_max"])
    lines = ['t = wp.tile_empty(shape=64, dtype=float, storage="shared")', "t[lane] = src[lane]"]
    return Program([*lines, f"wp.tile_store(dst, wp.{reduction}(t))"], None, random.random() < 0.4)


def stack_in_loop(random):
    make = "pending = wp.tile_stack(capacity=64, dtype=int)"
    pushes = [f"wp.tile_stack_push(pending, lane, lane % {random.randint(2, 5)} == step)"] * random.randint(1, 2)
    use = "dst[32 * step + lane] = src[lane] * float(wp.tile_stack_count(pending))"
    header = "for step in range(-shift):"
    meant = [make, *block(header, "wp.tile_stack_clear(pending)", *pushes, use)]
    return Program(block(header, make, *pushes, use), meant, True)


# With how often each is drawn.
FAMILIES = {
    guarded_write: 8,
    ragged_loop: 2,
    guarded_loop: 2,
    guarded_reduction: 4,
    guarded_read: 2,
    race: 3,
    shared_update: 0.5,
    sweep: 1,
    native_write: 1,
    unwritten: 0.25,
    stack_in_loop: 0.5,
}
