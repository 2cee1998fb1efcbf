//! What the targets check in common.

use std::path::Path;

use sparsegg::{Error, Result, Tensor, io};

/// An error fits a screen, and cannot steer a terminal.
pub fn check_message(error: &Error) {
    let message = error.to_string();
    assert!(message.chars().count() <= 1500, "too long: {message}");
    assert!(!message.contains(|letter: char| letter.is_control() && letter != '\n'), "{message:?}");
}

/// The entries in order with their first coordinates, as text in which NaN equals NaN.
fn entries(tensor: &Tensor, axes: usize) -> Vec<String> {
    tensor.entries().unwrap().map(|(at, value)| format!("{:?} {value}", &at[..axes])).collect()
}

/// The checked constructor accepts the tensor's arrays, and finds nothing to sort or sum.
pub fn check_valid(tensor: &Tensor) {
    let (ty, arrays, values) = tensor.clone().into_parts();
    let rebuilt = Tensor::from_parts(ty.shape(), ty.format(), arrays, values, ty.fill()).unwrap();
    assert_eq!(entries(&rebuilt, tensor.rank()), entries(tensor, tensor.rank()));
}

/// Reads `bytes` as a text file of this name.
pub fn check_file(name: &str, bytes: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let outcome = read(&path, bytes);

    // A no-break space at the end of a line changes nothing, but keeps the line from the quick parser.
    if let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
        let slow = read(&path, text.replace('\n', "\u{a0}\n").replace('\r', "\u{a0}\r").as_bytes());
        let summary = |tensor: &Tensor| (tensor.ty().clone(), entries(tensor, tensor.rank()));
        assert_eq!(slow.as_ref().ok().map(summary), outcome.as_ref().ok().map(summary));
    }

    let tensor = match outcome {
        Ok(tensor) => tensor,
        Err(error) => return check_message(&error),
    };
    check_valid(&tensor);
    // A `.mtx` file with a `tensor` banner may have more axes than can be written under that name.
    let is_matrix_market = path.extension().is_some_and(|extension| extension == "mtx");
    let path = if is_matrix_market && tensor.rank() > 2 { path.with_extension("ttx") } else { path };
    io::write(&path, &tensor).unwrap();
    let back = io::read(&path).unwrap();
    // Matrix Market writes a vector as a column, and a number as 1×1.
    let (shape, rest) = back.shape().split_at(tensor.rank());
    assert_eq!((shape, back.dtype()), (tensor.shape(), tensor.dtype()));
    std::assert_matches!(rest, [] | [1] | [1, 1]);
    assert_eq!(entries(&back, tensor.rank()), entries(&tensor, tensor.rank()));
}

fn read(path: &Path, bytes: &[u8]) -> Result<Tensor<'static>> {
    std::fs::write(path, bytes).unwrap();
    io::read(path)
}
