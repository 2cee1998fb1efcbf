// Dense products of column-major matrices.

API cublasCreate_v2(void*** handle) { return create_handle(handle); }
API cublasSetStream_v2(void** handle, void* stream) { return *handle = stream, 0; }

int gemm(int a_op, int b_op, i64 m, i64 n, i64 k, void* alpha, void* a, i64 lda, void* b, i64 ldb, void* beta, void* c, i64 ldc, DataType type) {
  REQUIRE(m > 0 && n > 0 && k > 0 && a_op <= 1 && b_op <= 1 && c != a && c != b);
  REQUIRE(lda >= (a_op ? k : m) && ldb >= (b_op ? n : k) && ldc >= m);
  REQUIRE(holds(a, lda * (a_op ? m : k), size_of(type)) && holds(b, ldb * (b_op ? k : n), size_of(type)) && holds(c, ldc * n, size_of(type)));
  for (i64 row = 0; row < m; row++)
    for (i64 column = 0; column < n; column++) {
      Number sum = 0;
      for (i64 inner = 0; inner < k; inner++)
        sum += times(type, get(type, a, a_op ? inner + row * lda : row + inner * lda), get(type, b, b_op ? column + inner * ldb : inner + column * ldb));
      update(type, c, row + column * ldc, alpha, sum, beta);
    }
  return 0;
}

API cublasGemmEx(void** handle, int a_op, int b_op, int m, int n, int k, void* alpha, void* a, DataType a_type, int lda, void* b,
                 DataType b_type, int ldb, void* beta, void* c, DataType type, int ldc, int compute, int algorithm) {
  const int COMPUTE_32F = 68, COMPUTE_64F = 70;
  WITH_HANDLE;
  REQUIRE(a_type == type && b_type == type && compute == (type == R_32F || type == C_32F ? COMPUTE_32F : COMPUTE_64F) && algorithm == -1);
  return gemm(a_op, b_op, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, type);
}

#define GEMV(name, type) \
  API name(void** handle, int op, int m, int n, void* alpha, void* a, int lda, void* x, int x_step, void* beta, void* y, int y_step) { \
    WITH_HANDLE; \
    REQUIRE(x_step == 1 && y_step == 1); \
    counts["gemv"]++; \
    return gemm(op, 0, op ? n : m, 1, op ? m : n, alpha, a, lda, x, op ? m : n, beta, y, op ? n : m, type); \
  }
GEMV(cublasSgemv_v2, R_32F) GEMV(cublasDgemv_v2, R_64F) GEMV(cublasCgemv_v2, C_32F) GEMV(cublasZgemv_v2, C_64F)
