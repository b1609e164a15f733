// CUTLASS's sm_80 tensor-core GEMM over device memory, on the default stream.
#pragma once

namespace gpusim {

// c[m][n] = a[m][k] * b, with 16-bit inputs. Returns whether CUTLASS launched it.
// Here b is [n][k], of bfloat16.
bool CutlassGemmBf16(const void* a, const void* b, float* c, int m, int n, int k);
// Here b is [k][n], of float16, which takes ldmatrix.trans.
bool CutlassGemmF16(const void* a, const void* b, float* c, int m, int n, int k);

}  // namespace gpusim
