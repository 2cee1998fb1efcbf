//! Plans for the GPU, which need no GPU: the race's workloads, from statistics alone.

use sparsegg::{Blueprint, DType, Description, Format, Options, Program, Scalar, TensorType};

use super::cuda;

pub struct Workload {
    pub name: &'static str,
    pub program: &'static str,
    pub dtype: DType,
    /// Each input's name and shape, in which 0 is the problem's size. `A`, `L` and `T` are sparse, and so
    /// is a square `B`.
    inputs: &'static [(&'static str, &'static [usize])],
    constants: &'static [&'static str],
}

const fn workload(
    name: &'static str,
    program: &'static str,
    dtype: DType,
    inputs: &'static [(&'static str, &'static [usize])],
    constants: &'static [&'static str],
) -> Workload {
    Workload { name, program, dtype, inputs, constants }
}

const A: (&str, &[usize]) = ("A", &[0, 0]);
const SPMV: &str = "y[i] = A[i,j] * x[j]";
const SPMM: &str = "Y[i,k] = A[i,j] * X[j,k]";

#[rustfmt::skip]
pub const WORKLOADS: &[Workload] = {
    use DType::{F32, F64};
    &[
        workload("spmv", SPMV, F64, &[A, ("x", &[0])], &["A"]),
        workload("spmv_once", SPMV, F64, &[A, ("x", &[0])], &[]),
        workload("spmv_tiny", SPMV, F64, &[("A", &[64, 0]), ("x", &[0])], &["A"]),
        workload("spmm6", SPMM, F64, &[A, ("X", &[0, 6])], &["A"]),
        workload("spmm32", SPMM, F32, &[A, ("X", &[0, 32])], &["A"]),
        workload("spmm128", SPMM, F32, &[A, ("X", &[0, 128])], &["A"]),
        workload("sddmm", "S[i,j] = A[i,j] * U[i,k] * V[j,k]", F32, &[A, ("U", &[0, 64]), ("V", &[0, 64])], &["A"]),
        workload("spgemm", "C[i,k] = A[i,j] * B[j,k]", F64, &[A, ("B", &[0, 0])], &[]),
        workload("add", "C[i,j] = A[i,j] + B[i,j]", F64, &[A, ("B", &[0, 0])], &[]),
        workload("mttkrp", "M[i,r] = T[i,j,k] * B[j,r] * C[k,r]", F32, &[("T", &[0, 0, 0]), ("B", &[0, 32]), ("C", &[0, 32])], &["T"]),
        workload("attention", "
            S[i,j] = Q[i,d] * K[j,d]
            m[i] = max[j](where(A[i,j] != 0, S[i,j], -inf))
            E[i,j] = where(A[i,j] != 0, exp(S[i,j] - m[i]), 0)
            z[i] = E[i,j]
            H[i,f] = where(A[i,j] != 0, E[i,j] / z[i], 0) * V[j,f]",
            F32, &[A, ("Q", &[0, 32]), ("K", &[0, 32]), ("V", &[0, 32])], &["A"]),
        workload("gcn", "H[i,g] = relu(sum[j,f](A[i,j] * X[j,f] * W[f,g]) + b[g])",
            F32, &[A, ("X", &[0, 128]), ("W", &[128, 32]), ("b", &[32])], &["A"]),
        workload("als_gradient", "G[i,r] = (sum[s](U[i,s] * V[j,s]) - A[i,j]) * V[j,r]",
            F32, &[A, ("U", &[0, 32]), ("V", &[0, 32])], &["A"]),
        workload("observed_loss", "s = sum[i,j](where(A[i,j] != 0, (A[i,j] - sum[r](U[i,r] * V[j,r]))^2, 0))",
            F32, &[A, ("U", &[0, 32]), ("V", &[0, 32])], &["A"]),
        workload("normal_equations", "z[k] = A[i,k] * A[i,j] * x[j]", F64, &[A, ("x", &[0])], &["A"]),
        workload("pagerank", "
            new[j] = 0.15 + 0.85 * A[i,j] * r[i] / degree[i]
            change = sum[j](abs(new[j] - r[j]))
            output new, change",
            F64, &[A, ("r", &[0]), ("degree", &[0])], &["A", "degree"]),
        workload("cg_step", "
            q[i] = A[i,j] * p[j]
            rr = r[i] * r[i]
            alpha = rr / sum[i](p[i] * q[i])
            x2[i] = x[i] + alpha * p[i]
            r2[i] = r[i] - alpha * q[i]
            p2[i] = r2[i] + sum[j](r2[j] * r2[j]) / rr * p[i]
            output x2, r2, p2",
            F64, &[A, ("x", &[0]), ("r", &[0]), ("p", &[0])], &["A"]),
        workload("triangles", "t = L[i,k] * L[k,j] * L[i,j]", F64, &[("L", &[0, 0])], &[]),
    ]
};

impl Workload {
    /// Each input's name, shape and format, for a problem of size `n`.
    pub fn inputs(&self, n: usize) -> impl Iterator<Item = (&'static str, Vec<usize>, Format)> {
        self.inputs.iter().map(move |&(name, shape)| {
            let format = match (name, shape) {
                ("T", _) => Format::coo(3),
                ("A" | "L", _) | ("B", [0, 0]) => Format::csr(),
                _ => Format::dense(shape.len()),
            };
            (name, shape.iter().map(|&extent| if extent == 0 { n } else { extent }).collect(), format)
        })
    }

    pub fn options(&self) -> Options {
        self.constants.iter().copied().fold(cuda(), Options::constant)
    }

    /// For a million rows of 20 entries.
    fn blueprint(&self, options: Options) -> Blueprint {
        let describe = |(name, shape, format): (&'static str, Vec<usize>, Format)| {
            let entries = 20 * shape[0] as u64;
            let ty = TensorType::new(&shape, self.dtype, &format, Scalar::zero(self.dtype), entries).unwrap();
            (name, Description::assumed(ty, entries))
        };
        let inputs: Vec<_> = self.inputs(1_000_000).map(describe).collect();
        Blueprint::new(&Program::parse(self.program).unwrap(), &inputs, &options.memory(80_000_000_000))
            .unwrap()
    }
}

fn snapshot(name: &str, text: impl ToString) {
    insta::with_settings!({ snapshot_path => "plans", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text.to_string());
    });
}

#[test]
fn snapshots() {
    for workload in WORKLOADS {
        let blueprint = workload.blueprint(workload.options());
        snapshot(workload.name, &blueprint);
        if ["gcn", "observed_loss"].contains(&workload.name) {
            snapshot(&format!("{}_source", workload.name), blueprint.source().unwrap());
        }
    }
}

#[test]
fn the_hosts_threads_change_nothing() {
    for workload in WORKLOADS {
        let [one, many] =
            [1, 64].map(|threads| workload.blueprint(workload.options().threads(threads)).to_string());
        assert_eq!(one, many);
    }
}
