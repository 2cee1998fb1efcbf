use itertools::Itertools;

use super::*;
use crate::DType;

const N: usize = 1000;

/// Names starting with `A` are sparse matrices, other capitals have eight columns, and the rest are vectors.
fn split(text: &str, chunks: usize) -> Result<Split> {
    let program = Program::parse(text)?;
    let describe = |name: &str| {
        let (shape, format) = match name.as_bytes()[0] {
            b'A' => (vec![N, N], Format::csr()),
            b'B'..=b'Z' => (vec![N, 8], Format::dense(2)),
            _ => (vec![N], Format::dense(1)),
        };
        let lengths = |&extent: &usize| if extent == N { vec![N / chunks; chunks] } else { vec![4, 4] };
        let ty = TensorType::new(&shape, DType::F64, &format, 0.into(), 0).unwrap();
        Chunked { ty, weak: false, chunks: Some(shape.iter().map(lengths).collect()) }
    };
    Split::new(&program, &program.inputs().map(|name| (name, describe(name))).collect_vec(), &Options::new())
}

/// The rank and the number of pieces of each pass.
fn outline(text: &str) -> Vec<(usize, usize)> {
    split(text, 4).unwrap().passes.iter().map(|pass| (pass.rank, pass.pieces().count())).collect()
}

#[test]
fn a_chain_of_products_visits_each_chunk_once_per_factor() {
    assert_eq!(outline("z[k] = A[i,k] * A[i,j] * x[j]"), [(1, 16); 2]);
    assert_eq!(outline("y[i] = A[i,j] * A[j,k] * A[k,l] * x[l]"), [(1, 16); 3]);
}

#[test]
fn large_intermediates_are_never_stored() {
    assert_eq!(outline("P[i,k] = A[i,j] * A[j,k]; s = P[i,i]"), [(1, 16), (0, 4)]);
    assert_eq!(outline("P[i,k] = A[i,j] * A[j,k]; s = P[i,k] * A[i,k]"), [(0, 64)]);
    assert_eq!(
        outline("S[i,j] = Q[i,d] * K[j,d]; m[i] = max[j](where(A[i,j] != 0, S[i,j], -inf))"),
        [(1, 16)]
    );
}

#[test]
fn pieces_keep_global_indices_and_sizes() {
    let split = split("y[i] = max[j](where(i > j, A[i,j], 0)) / size(i)", 4).unwrap();
    let piece = split.passes[0].pieces().nth(6).unwrap();
    assert_eq!(
        piece.program,
        "result[i0:250] = max[i1:250](where((i64(i0 + 250) > i64(i1 + 500)), t0[i0,i1], f64(0.0)))"
    );
    assert_eq!((piece.chunk, piece.windows), (vec![1], vec![(0, vec![250..500, 500..750])]));
    assert_eq!(split.passes[0].merge(), "result[i0] = max(t0[i0], t1[i0])");
    assert!(split.passes[1].pieces().all(|piece| piece.program.ends_with("/ f64(1000.0))")));
}

#[test]
fn windows_of_sparse_inputs_lie_in_one_chunk() {
    for subscript in ["i+1", "3*i+2", "998-i", "997-7*i", "499"] {
        let split = split(&format!("y[i:100] = sum[j](A[{subscript},j])"), 50).unwrap();
        for piece in split.passes[0].pieces() {
            assert!(
                piece.windows[0].1.iter().all(|range| range.start / 20 == (range.end - 1) / 20),
                "{piece:?}"
            );
        }
    }
}

#[test]
fn repeated_reads_do_not_double_with_each_statement() {
    let squares = (1..40).map(|step| format!("A{step}[i,j] = A{0}[i,j] * A{0}[j,i]", step - 1)).join("\n");
    assert!(split(&squares, 2).unwrap().passes.len() < 10);
}

#[test]
fn what_cannot_be_split_is_refused() {
    let refusal = |text, chunks| split(text, chunks).unwrap_err().to_string();
    assert!(refusal("y[i] = sum[j,k:3](A[i+k,j])", 4).contains("give axis 0 of `A` a single chunk"));
    assert!(refusal("t = A[i,j] * A[j,k] * A[i,k]", 200).contains("use larger chunks"));
    assert!(refusal("y[i] = A[i,j]", 3).contains("do not add up"));
}
