//! The products that libraries have kernels for.

/// A product with a name. Operands come in the order written, with their axes in the order written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Routine {
    /// `y[i] = A[i,j] * x[j]`
    Spmv,
    /// `Y[i,k] = A[i,j] * X[j,k]`
    Spmm,
    /// `S[i,j] = A[i,j] * U[i,k] * V[j,k]`, as values on `A`'s pattern.
    Sddmm,
    /// `S[i,j] = (A[i,j] != 0) * U[i,k] * V[j,k]`, likewise, and exactly 0 at `A`'s stored zeros.
    SddmmMask,
    /// `C[i,k] = A[i,j] * B[j,k]`, all sparse.
    Spgemm,
    /// `C[i,k] = A[i,j] * B[j,k]`, all dense.
    Gemm,
    /// `y[i] = A[i,j] * x[j]`, all dense.
    Gemv,
    /// `M[i,r] = T[i,j,k] * B[j,r] * C[k,r]`
    Mttkrp,
}

impl Routine {
    /// The name that plans show.
    pub fn name(self) -> &'static str {
        match self {
            Routine::Spmv => "spmv",
            Routine::Spmm => "spmm",
            Routine::Sddmm | Routine::SddmmMask => "sddmm",
            Routine::Spgemm => "spgemm",
            Routine::Gemm => "gemm",
            Routine::Gemv => "gemv",
            Routine::Mttkrp => "mttkrp",
        }
    }

    /// The indices of each operand, as written above.
    pub fn subscripts(self) -> &'static [&'static str] {
        match self {
            Routine::Spmv | Routine::Gemv => &["ij", "j"],
            Routine::Spmm | Routine::Spgemm | Routine::Gemm => &["ij", "jk"],
            Routine::Sddmm | Routine::SddmmMask => &["ij", "ik", "jk"],
            Routine::Mttkrp => &["ijk", "jr", "kr"],
        }
    }

    /// The indices of the result.
    pub fn result(self) -> &'static str {
        match self {
            Routine::Spmv | Routine::Gemv => "i",
            Routine::Spmm | Routine::Spgemm | Routine::Gemm => "ik",
            Routine::Sddmm | Routine::SddmmMask => "ij",
            Routine::Mttkrp => "ir",
        }
    }

    /// Whether the operand at this position is sparse.
    pub fn takes_sparse(self, position: usize) -> bool {
        self == Routine::Spgemm || position == 0 && !matches!(self, Routine::Gemm | Routine::Gemv)
    }
}
