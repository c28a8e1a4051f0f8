// A CuTe kernel that loads one tile with TMA. -DCOPY_THE_ATOM makes it copy its TMA object.
#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;
using TileLayout = Layout<Shape<_32, _32>, Stride<_32, _1>>;

template <class Tma>
struct Params {
  Tma tma;
  float* out;
};

template <class Tma>
__global__ void first_tile(const __grid_constant__ Params<Tma> params) {
  __shared__ alignas(128) float tile[32 * 32];
  __shared__ alignas(8) uint64_t arrived;
#ifdef COPY_THE_ATOM
  auto tma = params.tma;
#else
  auto const& tma = params.tma;
#endif
  Tensor to = make_tensor(make_smem_ptr(tile), TileLayout{});
  Tensor from = local_tile(tma.get_tma_tensor(make_shape(256, 256)), Shape<_32, _32>{}, make_coord(0, 0));
  auto slice = tma.get_slice(Int<0>{});
  if (threadIdx.x == 0) {
    initialize_barrier(arrived, 1);
    set_barrier_transaction_bytes(arrived, sizeof tile);
    copy(tma.with(arrived), slice.partition_S(from), slice.partition_D(to));
  }
  __syncthreads();
  wait_barrier(arrived, 0);
  params.out[threadIdx.x] = tile[threadIdx.x];
}

void launch(float* in, float* out) {
  Tensor whole = make_tensor(make_gmem_ptr(in), make_layout(make_shape(256, 256), LayoutRight{}));
  auto tma = make_tma_copy(SM90_TMA_LOAD{}, whole, TileLayout{});
  first_tile<<<1, 128>>>(Params<decltype(tma)>{tma, out});
}
