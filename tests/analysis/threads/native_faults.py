"""Faults in native snippets, each with a sound twin. `«faulty¦sound»` is where they differ.

They are in the form of `tests/execution/harness.py`: 64 threads, `t` and `lane`, a float `x`, and the arrays `src` and
`dst`. The static pass and `sanitize` are both held to them.
"""

S = "__shared__ float s[64];\n"
FILLED = S + "s[t] = x;\n__syncthreads();\n"
WORDS = """
@wp.func_native("__shared__ int words[128]; return (uint64_t)words;")
def words() -> wp.uint64: ...
"""
COPY = """
auto fetch = [&](float* to) {
    const unsigned at = __cvta_generic_to_shared(to);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(at), "l"(&src.data[t]));
    asm volatile("cp.async.commit_group;");
};
"""

RACES = {
    "reversal": S + "s[t] = x;\n«¦__syncthreads();»\nx = s[63 - t];  // fault",
    "warp barrier for a block": S + "s[t] = x;\n«__syncwarp¦__syncthreads»();\nx = s[63 - t];  // fault",
    "within a warp": S + "s[t] = x;\n«¦__syncwarp();»\nx = s[t ^ 1];  // fault",
    "mask of half a warp": S
    + "s[t] = x;\n__syncwarp(lane < 16 ? 0x0000ffffu : 0xffff0000u);\nx = s[t ^ «16¦8»];  // fault",
    "a shuffle orders no write": S
    + "s[t] = x;\nx = __shfl_sync(~0u, x, 0);\n«¦__syncwarp();»\nx += s[t ^ 1];  // fault",
    "a shuffle orders a read": FILLED + "x = s[t ^ 1];\n«¦x = __shfl_xor_sync(~0u, x, 1);»\ns[t] = x;  // fault",
    "counter": "__shared__ int n;\nif (t == 0) n = 0;\n__syncthreads();\n«n++¦atomicAdd(&n, 1)»;  // fault\n"
    "__syncthreads();\nx = n;",
    "atomic beside its reset": "__shared__ int n;\nif (t == 0) n = 0;\n«¦__syncthreads();»\n"
    "atomicAdd(&n, t);  // fault\n__syncthreads();\nx = n;",
    "histogram read early": "__shared__ int bins[8];\nif (t < 8) bins[t] = 0;\n__syncthreads();\n"
    "atomicAdd(bins + (t & 7), 1);\n«¦__syncthreads();»\nx = bins[t / 8];  // fault",
    "one slot": "__shared__ float last;\n«¦if (t == 63)» last = t;  // fault\n__syncthreads();\nx = last;",
    "a warp's sum from every lane": S + "for (int d = 16; d > 0; d /= 2) x += __shfl_down_sync(~0u, x, d);\n"
    "«¦if (lane == 0)» s[t / 32] = x;  // fault\n__syncthreads();\nx = s[0] + s[1];",
    "flag set in a loop": "__shared__ int flag;\nif (t == 0) flag = 0;\n__syncthreads();\n"
    "for (int k = 0; k < 2; ++k) if (t == 40 * k) flag = «k + 1¦1»;  // fault\n__syncthreads();\nx = flag;",
    "transpose": "__shared__ float m[8][9];\nm[t / 8][t % 8] = x;\n«¦__syncthreads();»\nx = m[t % 8][t / 8];  // fault",
    "pointer to rows": S + "wp::float32 (*m)[8] = (wp::float32 (*)[8])s;\nm[t / 8][t % 8] = x;\n«¦__syncthreads();»\n"
    "x = m[t % 8][t / 8];  // fault",
    "vector over scalars": "__shared__ __align__(16) float s[64];\ns[t] = x;\n«¦__syncthreads();»\n"
    "if (t < 16) { float4 v = reinterpret_cast<float4*>(s)[t]; x = v.x + v.w; }  // fault",
    "fields": "struct Pair { float a; int b; };\n__shared__ Pair p[64];\np[t].b = t;\n__syncthreads();\np[t].a = x;\n"
    "x = p[63 - t].«a¦b»;  // fault",
    "union": "«union¦struct» Both { float a[64]; float b[64]; };\n__shared__ Both u;\nu.a[t] = x;\n__syncthreads();\n"
    "x = u.a[63 - t];\nu.b[t] = x;  // fault",
    "bytes of one word": "__shared__ int w[32];\nchar* c = (char*)w;\nc[«t / 2¦t»] = t;  // fault\n__syncthreads();\n"
    "x = c[lane];",
    "scan in place": FILLED + "for (int d = 1; d < 64; d <<= 1) {\nconst float y = t >= d ? s[t - d] : 0.0f;\n"
    "«¦__syncthreads();»\ns[t] += y;  // fault\n__syncthreads();\n}\nx = s[t];",
    "swapped pointers": "__shared__ float s[2][64];\nfloat *a = s[0], *b = s[1];\na[t] = x;\n__syncthreads();\n"
    "for (int k = 0; k < 4; ++k) {\nb[t] = a[t] + a[t ^ 33];  // fault\n__syncthreads();\n"
    "«a = b;¦float* c = a; a = b; b = c;»\n}\nx = a[t];",
    "tail of a reduction": FILLED + "if (t < 32) {\nvolatile float* v = s;\nfor (int d = 32; d > 0; d /= 2) {\n"
    "if (t < d) v[t] += v[t + d];  // fault\n«¦__syncwarp();»\n}\nx = v[0];\n}",
    "reference in a lambda": S + "auto put = [](float& to, float y) { to = y; };  // fault\nput(s[t], x);\n"
    "«¦__syncthreads();»\nx = s[63 - t];",
    "copy with no wait": S + COPY + 'fetch(s + t);\n«¦asm volatile("cp.async.wait_all;");»\n__syncthreads();\n'
    'x = s[63 - t];  // fault\nasm volatile("cp.async.wait_all;");',
    "copy left in flight": "__shared__ float s[2][64];" + COPY + "fetch(s[0] + t);\nfetch(s[1] + t);\n"
    'asm volatile("cp.async.wait_group 1;");\n__syncthreads();\nx = s[«1¦0»][63 - t];  // fault\n'
    'asm volatile("cp.async.wait_all;");',
    "named barrier of a warp": S
    + 's[t] = x;\nasm volatile("bar.sync %0, 32;" :: "r"(1 + t / 32));\nx = s[t ^ «32¦1»];  // fault',
    "histogram with no atomics": "__shared__ int bins[8];\nif (t < 8) bins[t] = 0;\n__syncthreads();\n"
    "«bins[(int)(x * 3)] += 1¦atomicAdd(&bins[(int)(x * 3)], 1)»;  // fault\n__syncthreads();\nx = bins[t / 8];",
    "own copy, before the wait": S + COPY + 'fetch(s + t);\n«¦asm volatile("cp.async.wait_all;");»\n'
    'x = s[t];  // fault\nasm volatile("cp.async.wait_all;");',
    "member function": "struct Box { float* p; void put(int i, float y) { p[i] = y; } };\n" + S + "Box box{s};\n"
    "box.put(t, x);\n«¦__syncthreads();»\nx = s[63 - t];  // fault",
    "memcpy": S + "memcpy(s + t, &x, sizeof(x));\n«¦__syncthreads();»\nx = s[63 - t];  // fault",
    "vote of a block": FILLED + "x = s[63 - t];\nif («x > 0.0f¦__syncthreads_or(x > 0.0f)») s[t] = -x;  // fault",
}
OUT_OF_BOUNDS = {
    "neighbour": FILLED + "x = s[«t + 1¦(t + 1) % 64»];  // fault",
    "before the start": FILLED + "«¦if (t > 0)» x = s[threadIdx.x - 1];  // fault",
    "unsigned guard": FILLED + "if («threadIdx.x - 1 >= 0¦threadIdx.x - 1 < 64») x = s[threadIdx.x - 1];  // fault",
    "inclusive bound": FILLED + "for (int k = 0; k «<=¦<» 64; ++k) x += s[k];  // fault",
    "slot of a warp": "__shared__ float w[WP_TILE_BLOCK_DIM / «64¦32»];\nif (lane == 0) w[t / 32] = x;  // fault",
    "vectors": "__shared__ __align__(16) float s[«64¦256»];\n((float4*)s)[t] = make_float4(x, x, x, x);  // fault",
    "bytes for elements": FILLED + "x = *(s + t «* sizeof(float)¦»);  // fault",
    "walking pointer": FILLED + "for (float* p = s; p «<=¦<» s + 64; ++p) x += *p;  // fault",
    "rank of a vote": "__shared__ int r[«31¦32»];\nconst unsigned all = __ballot_sync(~0u, true);\n"
    "if (t < 32) r[__popc(all & ((1u << lane) - 1))] = t;  // fault",
    "index from a shuffle": FILLED + "x = s[__shfl_sync(~0u, t, 31) + «1¦0»];  // fault",
    "Warp's vectors": "__shared__ float s[«128¦192»];\n((wp::vec3*)s)[t] = wp::vec3(x);  // fault",
}
UNWRITTEN = {
    "half": S + "if (t < «32¦64») s[t] = x;\n__syncthreads();\nx = s[63 - t];  // fault",
    "counter": "__shared__ int n;\n«¦if (t == 0) n = 0;»\n__syncthreads();\natomicAdd(&n, 1);  // fault\n"
    "__syncthreads();\nx = n;",
    "accumulator": S + "s[t] «+=¦=» x;  // fault\n__syncthreads();\nx = s[63 - t];",
    "halo": "__shared__ float h[66];\nh[t + 1] = x;\n«¦if (t < 2) h[t * 65] = 0.0f;»\n__syncthreads();\n"
    "x = h[t] + h[t + 2];  // fault",
    "bins that data picks": "__shared__ int bins[8];\nif (t < «4¦8») bins[t] = 0;\n__syncthreads();\n"
    "atomicAdd(&bins[(int)(x * 3)], 1);\n__syncthreads();\nx = bins[t / 8];  // fault",
    "out of the shuffles' reach": S + "if (t < 4) s[t] = x;\n__syncthreads();\nfloat y = s[lane];  // fault\n"
    "for (int d = «4¦2»; d > 0; d /= 2) y += __shfl_down_sync(~0u, y, d);\nif (lane == 0) x = y;",
    "dropped after the read": S + "if (t < 8) s[t] = x;\n__syncthreads();\nconst float y = s[t];  // fault\n"
    "«¦if (t < 8)» x += y;",
    "zeroed after the read": S + "if (t < 8) s[t] = x;\n__syncthreads();\nfloat y = s[t];  // fault\n"
    "«¦if (t >= 8) y = 0.0f;»\nx += y;",
}
MISALIGNED = {
    "vector": "__shared__ __align__(16) float s[512];\n*(float4*)&s[t * «5¦8»] = make_float4(x, x, x, x);  // fault",
    "pair": "__shared__ __align__(16) float s[256];\n*(float2*)(s + 2 * t + «1¦2») = make_float2(x, x);  // fault",
    "global array": "const float4 v = ((const float4*)(src.data + «1¦4»))[t % 8];  // fault\n"
    "x += v.x + v.y + v.z + v.w;\n__syncthreads();",
    "carved": "__shared__ __align__(16) char pool[1024];\nint* ints = (int*)(pool + «3¦4»);\nints[t] = t;  // fault",
}
THEN_WAIT = "\n__syncthreads();"
DIVERGENT = {
    "shuffle": "if (t < «48¦32») x = __shfl_sync(~0u, x, 0);  // fault" + THEN_WAIT,
    "mask": "if (lane < 16) x = __shfl_sync(«~0u¦0xffffu», x, 0);  // fault" + THEN_WAIT,
    "mask from a vote": "const unsigned m = __ballot_sync(~0u, x > 1.5f);\n"
    "if (x > 1.5f) x += __any_sync(«~0u¦m», t == 3);  // fault" + THEN_WAIT,
    "data of a lane": "const float y = «x¦__shfl_sync(~0u, x, 0)»;\nif (y > 1.5f) __syncwarp();  // fault" + THEN_WAIT,
    "after a butterfly": "float y = x;\n«¦for (int d = 16; d; d /= 2) y = fmaxf(y, __shfl_xor_sync(~0u, y, d));»\n"
    "if (y > 1.5f) __syncwarp();  // fault" + THEN_WAIT,
    "own mask": "«¦if (lane < 16)» __syncwarp(0xffffu);  // fault",
    "one side of a branch": "if (lane < 16) __syncwarp();  // fault\n«¦else __syncwarp();»" + THEN_WAIT,
    "ragged loop": "for (int k = lane; k < «40¦64»; k += 32) x += __shfl_xor_sync(~0u, x, 1);  // fault" + THEN_WAIT,
    "vote of a warp": "if («__any_sync(~0u, t == 3)¦__syncthreads_or(t == 3)») __syncthreads();  // fault\n"
    "x += __syncthreads_count(1);",
}
TABLES = {
    "data-race": RACES,
    "out-of-bounds": OUT_OF_BOUNDS,
    "uninitialized-read": UNWRITTEN,
    "misaligned-access": MISALIGNED,
    "divergent-barrier": DIVERGENT,
}
FAULTS = {f"{rule}: {name}": {"native": text} for rule, table in TABLES.items() for name, text in table.items()}
FAULTS |= {
    "divergent-barrier: return, and then a barrier": {
        "native": "if (t >= 48) return x;  // fault\n__syncthreads();",
        "body": "native(x, src, dst)\n«barrier()¦»",
    },
    "divergent-barrier: lane as a parameter": {
        "helpers": '@wp.func_native("if (t < 32 ? 1 : «0¦2») __syncthreads();")  # fault\ndef wait(t: int): ...',
        "body": "wait(t)\nbarrier()",
    },
    "data-race: variable that outlives its call": {
        "native": S + "s[t] = x;  // fault\n__syncthreads();\nx = s[63 - t];",
        "body": "y = native(x, src, dst)\n«¦barrier()»\ndst[b, t] = native(y, src, dst)",
    },
    "data-race: rows of a wrapped array": {
        "helpers": WORDS,
        "body": "grid = wp.array(ptr=words(), shape=(8, 8), dtype=int)\nrow = grid[t // 8]\nrow[t % 8] = t\n"
        "«¦barrier()»\ndst[b, t] = float(grid[t % 8, t // 8])  # fault",
    },
    "data-race: count of a queue, read on entry to its helper": {
        "helpers": WORDS + "@wp.func\ndef push(queue: wp.array(dtype=int), t: int):\n    «¦barrier()»\n"
        "    count = queue[wp.block_dim()]  # fault\n    queue[(count + t) % wp.block_dim()] = t\n    barrier()\n"
        "    if t == 0:\n        queue[wp.block_dim()] = count + 1\n",
        "body": "queue = wp.array(ptr=words(), shape=(65,), dtype=int)\nif t == 0:\n    queue[64] = 0\nbarrier()\n"
        "for _ in range(src.shape[0]):\n    push(queue, t)\nbarrier()\ndst[b, t] = float(queue[t])",
    },
    "data-race: progress in a wrapped array, reset after the test that ends its loop": {
        "helpers": WORDS,
        "body": "done = wp.array(ptr=words(), shape=(1,), dtype=int)\nfor _ in range(2):\n    «¦barrier()»\n"
        "    if t == 0:\n        done[0] = 0  # fault\n    barrier()\n    while done[0] < src.shape[1]:\n"
        "        x += 1.0\n        barrier()\n        if t == 0:\n            done[0] += 40\n        barrier()\n"
        "dst[b, t] = x",
    },
    "data-race: fields of a wrapped array": {
        "helpers": WORDS + "@wp.struct\nclass Pair:\n    a: float\n    b: int\n",
        "body": "pairs = wp.array(ptr=words(), shape=(64,), dtype=Pair)\npairs[t].a = x  # fault\n«¦barrier()»\n"
        "pairs[t].b = t\ndst[b, t] = pairs[63 - t].a",
    },
    "data-race: components of a wrapped array": {
        "helpers": WORDS,
        "body": "v = wp.array(ptr=words(), shape=(64,), dtype=wp.vec2)\nv[t] = wp.vec2(x)\nbarrier()\n"
        "v[t][«1¦0»] = -x  # fault\ndst[b, t] = v[63 - t].y",
    },
    "out-of-bounds: a bound that an outer loop has proved": {
        "helpers": WORDS,
        "body": "a = wp.array(ptr=words(), shape=(128,), dtype=int)\na[t] = t\na[t + 64] = t\nbarrier()\n"
        "n = int(src[b, 0] * 9.0)\nfor _ in range(t, n, 64):\n    for k in range(n):\n        x += float(a[k + 70])\n"
        "dst[b, t] = x + float(a[t + «65¦64»])  # fault",
    },
    "data-race: wrapped array in a snippet": {
        "helpers": WORDS + '@wp.func_native("a.data[t] = t;")\ndef put(a: wp.array(dtype=int), t: int): ...',
        "body": "a = wp.array(ptr=words(), shape=(64,), dtype=int)\nput(a, t)\n«¦barrier()»\n"
        "dst[b, t] = float(a[63 - t])  # fault",
    },
    "out-of-bounds: wrapped at an offset": {
        "helpers": WORDS,
        "body": "a = wp.array(ptr=words() + wp.uint64(«260¦256»), shape=(64,), dtype=int)\n"
        "a[a.shape[0] - 1 - t] = t  # fault",
    },
    "uninitialized-read: wrapped counter": {
        "helpers": WORDS,
        "body": "a = wp.array(ptr=words(), shape=(1,), dtype=int)\n«¦a[0] = 0»\nbarrier()\n"
        "wp.atomic_add(a, 0, 1)  # fault\nbarrier()\ndst[b, t] = float(a[0])",
    },
    "data-race: pointer into a tile": {
        "helpers": '@wp.func_native("float* p = &row.data(0); p[t] = 1.0f + t;")\n'
        "def put(row: wp.tile[float, 64], t: int): ...",
        "body": 'row = wp.tile_zeros(shape=64, dtype=float, storage="shared")\nput(row, t)\n«¦barrier()»\n'
        "dst[b, t] = row[63 - t]  # fault",
    },
}
