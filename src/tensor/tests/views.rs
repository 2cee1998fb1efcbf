use ndarray::{Array, s};

use super::*;

#[test]
fn ndarray_views_are_borrowed_where_they_are_one_block() {
    let array = Array::from_iter(0..3 * 40 * 35).into_shape_with_order((3, 40, 35)).unwrap();
    let first_row = array.slice(s![..1, ..1, ..]);
    for (view, borrowed) in [
        (array.view(), true),
        (array.view().permuted_axes([2, 0, 1]), true),
        (array.slice(s![1..2, 3..9, ..]), true),
        (array.slice(s![.., ..;2, ..]), false),
        (array.slice(s![..;-1, .., ..;-1]), false),
        (first_row.broadcast((2, 3, 35)).unwrap(), false),
    ] {
        let tensor = Tensor::from_ndarray(view).unwrap();
        assert_eq!(tensor.values().as_ptr() == view.as_ptr().cast(), borrowed);
        assert_eq!(tensor.view::<i32>().unwrap(), view.into_dyn());
        assert_eq!(tensor.to_vec::<i32>().unwrap(), view.iter().copied().collect_vec());
        assert_eq!(tensor.convert(&Format::coo(3)).unwrap().to_ndarray::<i32>().unwrap(), view.into_dyn());
    }
    let empty = Tensor::from_ndarray(array.slice(s![.., ..0, ..;2])).unwrap();
    assert_eq!(empty.view::<i32>().unwrap().shape(), [3, 0, 18]);
}

#[test]
fn foreign_memory_is_kept_alive_and_made_valid() {
    let bytes = std::sync::Arc::new([0u64, u64::from_ne_bytes([0, 2, 1, 0, 0, 0, 0, 0])]);
    let wrap = |offset, len, dtype| {
        // SAFETY: the owner holds these bytes, and nothing changes them.
        unsafe { Buffer::foreign(bytes.as_ptr().cast::<u8>().add(offset), len, dtype, Some(bytes.clone())) }
            .unwrap()
    };
    let shared = wrap(0, 2, DType::I64);
    assert_eq!((shared.as_ptr(), std::sync::Arc::strong_count(&bytes)), (bytes.as_ptr().cast(), 2));
    assert!(!shared.is_exclusive() && shared.into_owned().unwrap().is_exclusive());
    assert_eq!(wrap(9, 1, DType::I16).as_slice::<i16>().unwrap(), [i16::from_ne_bytes([2, 1])]);
    assert_eq!(wrap(8, 3, DType::Bool).as_bytes(), [0, 1, 1]);
}

#[test]
fn outputs_are_written_in_their_own_order() {
    let matrix = Tensor::from_triplets([2, 3], [(0, 1, 5), (1, 0, 6)]).unwrap();
    let mut array = Array::from_elem((3, 2), 9);
    TensorMut::from_ndarray(array.view_mut().reversed_axes()).unwrap().assign(&matrix).unwrap();
    assert_eq!(array.as_slice().unwrap(), [0, 6, 5, 0, 0, 0]);
    assert_refused(TensorMut::from_ndarray(array.slice_mut(s![..;2, ..])), "must be contiguous");
    assert_refused(TensorMut::dense(&[2, 3], &mut [0; 5]), "5 values do not fill a 2×3 tensor");
    assert_refused(TensorMut::dense(&[2, 3], &mut [0.0; 6]).unwrap().assign(&matrix), "cannot write");
}

#[test]
fn single_rows_and_columns_squeeze_to_vectors() {
    let column = Tensor::from_triplets([3, 1], [(2, 0, 5.0)]).unwrap().with_fill(1).unwrap();
    for matrix in [column.permuted(&[1, 0]).unwrap(), column.to_dense().unwrap(), column] {
        let vector = matrix.squeezed().unwrap();
        assert_eq!((vector.shape(), vector.format().is_dense()), (&[3][..], matrix.format().is_dense()));
        assert_eq!(vector.to_vec::<f64>().unwrap(), [1.0, 1.0, 5.0]);
        assert_refused(vector.to_vec::<f32>(), "holds f64, not f32");
    }
    assert_refused(Tensor::dense(&[2, 2], &[0; 4]).unwrap().squeezed(), "a 2×2 tensor is not a vector");
}

#[test]
fn numbers_are_weak_until_cast() {
    let number = Tensor::number(2.5);
    assert!(number.to_dense().unwrap().is_weak() && !number.cast(DType::F32).unwrap().is_weak());
    assert_eq!((number.item().unwrap(), Tensor::scalar(2.5).is_weak()), (2.5.into(), false));
}
