// Each kernel's name starts with its verdict: ok, local, shared or untraced.
// A line marked `copy of NAME` is the one that the finding on NAME must point at.
#include <cuda.h>
#include <cuda/ptx>

#define GRID const __grid_constant__

struct Job { int rows; CUtensorMap in, out; };
struct Handle { int tag; const CUtensorMap* map; };
struct Handles { const CUtensorMap* maps[4]; int count; };

__constant__ CUtensorMap in_constant;
__device__ CUtensorMap in_global[2];

__device__ __forceinline__ void warm(const void* map) { asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory"); }
__device__ __noinline__ void warm_far(const void* map) { warm(map); }
__device__ __noinline__ void warm_further(const CUtensorMap& map) { warm_far(&map); }
__device__ __noinline__ void warm_handle(Handle handle) { warm(handle.map); }
__device__ __noinline__ void warm_handle_at(const Handle* handle) { warm(handle->map); }
__device__ __noinline__ void warm_value(CUtensorMap map) { warm(&map); }  // copy of local_function_parameter
__device__ __noinline__ const CUtensorMap* output_of(const Job& job) { return &job.out; }
__device__ __noinline__ Handle wrap(const CUtensorMap* map) { return {7, map}; }
__device__ __noinline__ void give(const CUtensorMap** to, const CUtensorMap* map) { *to = map; }
__device__ __noinline__ void scribble(float* values, int index) { values[index] += 1; }
__device__ __noinline__ void descend(const void* map, int n) { if (n) descend(map, n - 1); warm(map); }
__device__ __noinline__ void ignore(const void*) { asm volatile(""); }
__device__ void (*actions[2])(const void*) = {warm_far, ignore};

__global__ void ok_parameter(GRID CUtensorMap map) { warm(&map); }
__global__ void ok_member(GRID Job job, bool first) { warm(first ? &job.in : &job.out); }
__global__ void ok_constant() { warm_further(in_constant); }
__global__ void ok_global_array(int i) { warm(&in_global[i]); }
__global__ void ok_pointer(const CUtensorMap* maps) { warm_far(maps + blockIdx.x); }
__global__ void ok_pointer_at_loaded_index(const CUtensorMap* maps, const long* which) { warm(maps + *which); }
__global__ void ok_pointer_in_struct(Handle handle) { warm_handle_at(&handle); }
__global__ void ok_pointer_array_in_struct(Handles all) { for (int i = 0; i < all.count; i++) warm(all.maps[i]); }
__global__ void ok_walked(const CUtensorMap* map, int n) { while (n--) warm(map++); }
__global__ void ok_returned(GRID Job job) { warm(output_of(job)); }
__global__ void ok_wrapped(GRID Job job) { warm_handle(wrap(&job.in)); }
__global__ void ok_recursive(GRID Job job) { descend(&job.in, job.rows); }
__global__ void ok_function_pointer(GRID Job job) { actions[job.rows](&job.in); }
__global__ void ok_out_parameter(GRID Job job) { const CUtensorMap* map; give(&map, &job.in); warm(map); }
__global__ void ok_lambda(GRID Job job) { [&] { warm(&job.in); }(); }
__global__ void ok_table(GRID Job job, int i) { const CUtensorMap* both[2] = {&job.in, &job.out}; warm(both[i]); }
__global__ void ok_beside_other_locals(GRID Job job, float* out) {
  float values[32] = {};
  const CUtensorMap* map = &job.in;
  for (int i = 0; i < job.rows; i++) scribble(values, i);
  warm(map);
  *out = values[job.rows];
}
__global__ void ok_copy_that_tma_never_sees(GRID Job job) {
  CUtensorMap mine = job.in;
  const CUtensorMap* map = &mine;
  ignore(map);
  map = &job.in;
  warm_far(map);
}
__global__ void ok_published_pointer(GRID Job job) {
  __shared__ const CUtensorMap* chosen;
  if (threadIdx.x == 0) chosen = &job.in;
  __syncthreads();
  warm(chosen);
}
__global__ void ok_maybe_null(GRID Job job, const CUtensorMap* given) {
  const CUtensorMap* map = nullptr;
  if (threadIdx.x) map = &job.in;
  if (given) map = given;
  if (map) warm(map);
}
__global__ void ok_handle_copied_as_bytes(GRID Job job) {
  Handle first{1, &job.in}, second;
  memcpy(&second, &first, sizeof first);
  warm_handle(second);
}

__global__ void local_kernel_parameter(CUtensorMap map) {  // copy of local_kernel_parameter
  warm(&map);
}
__global__ void local_function_parameter(GRID CUtensorMap map) { warm_value(map); }
__global__ void local_across_calls(GRID Job job) {
  CUtensorMap mine = job.out;  // copy of local_across_calls
  warm_further(mine);
}
__global__ void local_from_global(const CUtensorMap* map) {
  CUtensorMap mine = *map;  // copy of local_from_global
  warm(&mine);
}
__global__ void local_whole_struct(GRID Job job) {
  Job mine = job;  // copy of local_whole_struct
  warm(output_of(mine));
}
__global__ void local_wrapped(GRID Job job) { CUtensorMap mine = job.in; warm_handle(wrap(&mine)); }
__global__ void local_behind_pointer(GRID Job job) { CUtensorMap mine = job.in; Handle h{1, &mine}; warm_handle_at(&h); }
__global__ void local_on_one_path(GRID Job job) { CUtensorMap mine = job.in; warm(job.rows ? &mine : &job.out); }
__global__ void local_in_second_call(GRID Job job) { CUtensorMap mine = job.in; warm_far(&job.in); warm_far(&mine); }
__global__ void local_recursive(GRID Job job) { CUtensorMap mine = job.in; descend(&mine, job.rows); }
__global__ void local_indexed(GRID Job job) { CUtensorMap both[2] = {job.in, job.out}; warm(&both[job.rows]); }
__global__ void local_captured(GRID CUtensorMap map) { [=] { warm_far(&map); }(); }
__global__ void local_on_later_trips(GRID Job job) {
  CUtensorMap mine = job.in;
  const CUtensorMap* map = &job.in;
  for (int i = 0; i < job.rows; i++) { warm(map); map = &mine; }
}
__global__ void local_store(GRID Job job) {
  __shared__ alignas(128) float tile[32];
  CUtensorMap mine = job.out;  // copy of local_store
  const int corner[1] = {0};
  cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_global, cuda::ptx::space_shared, &mine, corner, tile);
}
__global__ void local_reduce(GRID Job job) {
  __shared__ alignas(128) float tile[32];
  CUtensorMap mine = job.out;
  unsigned from = __cvta_generic_to_shared(tile);
  asm volatile("cp.reduce.async.bulk.tensor.1d.global.shared::cta.add.bulk_group [%0, {0}], [%1];"
               ::"l"(&mine), "r"(from) : "memory");
}
namespace outer { namespace {
template <int N> __global__ void local_template(GRID Job job) { auto mine = job.in; warm(&mine); }
} }
void* instantiate() { return reinterpret_cast<void*>(outer::local_template<3>); }

__global__ void shared_copy(GRID Job job) {
  __shared__ CUtensorMap staged;
  staged = job.in;  // copy of shared_copy
  warm(&staged);
}

__global__ void untraced_loaded(const CUtensorMap* const* table) { warm(table[blockIdx.x]); }
__global__ void untraced_function_pointer(GRID Job job) { CUtensorMap mine = job.in; actions[job.rows](&mine); }
