#include <cutlass/gemm/device/gemm.h>

#include "tests/gpusim/tests/cutlass_kernels.h"

namespace gpusim {
namespace {

using cutlass::gemm::GemmShape;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

template <typename Element, typename LayoutB>
bool Run(const void* a, const void* b, int b_stride, float* c, int m, int n, int k) {
  using Gemm = cutlass::gemm::device::Gemm<
      Element, RowMajor, Element, LayoutB, float, RowMajor, float, cutlass::arch::OpClassTensorOp,
      cutlass::arch::Sm80, GemmShape<128, 128, 64>, GemmShape<64, 64, 64>, GemmShape<16, 8, 16>>;
  const typename Gemm::Arguments arguments({m, n, k}, {static_cast<const Element*>(a), k},
                                           {static_cast<const Element*>(b), b_stride}, {c, n},
                                           {c, n}, {1.0f, 0.0f});
  return Gemm()(arguments) == cutlass::Status::kSuccess;
}

}  // namespace

bool CutlassGemmBf16(const void* a, const void* b, float* c, int m, int n, int k) {
  return Run<cutlass::bfloat16_t, ColumnMajor>(a, b, k, c, m, n, k);
}

bool CutlassGemmF16(const void* a, const void* b, float* c, int m, int n, int k) {
  return Run<cutlass::half_t, RowMajor>(a, b, n, c, m, n, k);
}

}  // namespace gpusim
