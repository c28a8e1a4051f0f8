// A Hopper GEMM as CUTLASS's builders assemble it: TMA loads, a TMA store and warp specialisation.
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>
#include <cutlass/device_kernel.h>

namespace ep = cutlass::epilogue;
namespace mm = cutlass::gemm;
using F16 = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Hopper = cutlass::arch::Sm90;
using TensorOp = cutlass::arch::OpClassTensorOp;
using Tile = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Store = ep::collective::CollectiveBuilder<Hopper, TensorOp, Tile, Cluster, ep::collective::EpilogueTileAuto,
    float, float, F16, Rows, 8, F16, Rows, 8, ep::TmaWarpSpecializedCooperative>::CollectiveOp;
using Stages = mm::collective::StageCountAutoCarveout<int(sizeof(Store::SharedStorage))>;
using Loop = mm::collective::CollectiveBuilder<Hopper, TensorOp, F16, Rows, 8, F16, Columns, 8, float, Tile, Cluster,
    Stages, mm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = mm::kernel::GemmUniversal<cute::Shape<int, int, int>, Loop, Store>;

void* instantiate() { return reinterpret_cast<void*>(cutlass::device_kernel<Gemm>); }
