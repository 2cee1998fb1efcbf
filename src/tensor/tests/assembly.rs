use super::*;

fn parts(text: &str, shape: &[usize], arrays: &[&[i32]], values: &[f64]) -> crate::Result<Tensor<'static>> {
    let arrays = arrays.iter().map(|array| array.to_vec().into()).collect();
    Tensor::from_parts(shape, &format(text, shape.len()), arrays, values.to_vec(), 0)
}

fn elements(tensor: crate::Result<Tensor>) -> Vec<i32> {
    tensor.unwrap().cast(DType::I32).unwrap().to_vec().unwrap()
}

#[test]
fn triplets_are_sorted_and_summed() {
    let matrix = Tensor::from_triplets([2, 2], [(1, 0, 3.0), (0, 1, 2.0), (1, 0, 4.0)]).unwrap();
    let values = matrix.values().as_slice::<f64>().unwrap();
    assert_eq!((values.len(), values.iter().map(|value| value * value).sum()), (2, 53.0));
    let stray = Tensor::from_triplets([2, 2], [(0, 0, true), (1, 2, true)]);
    assert_refused(stray, "entry 1 has coordinate 2 on axis 1, whose extent is 2");
    let list =
        |rows: Vec<i64>| Tensor::from_coordinates(&[1 << 40], vec![rows.into()], vec![1.0], &Format::coo(1));
    assert_refused(list(vec![-1]), "coordinate -1");
    assert_refused(list(vec![0, 1]), "axis 0 has 2 coordinates for 1 values");
}

#[test]
fn canonical_arrays_are_borrowed_in_their_own_widths() {
    let (positions, columns, values) = ([0i64, 2, 2, 3], [1u8, 2, 0], [1.0, 2.0, 3.0]);
    let matrix = Tensor::csr([3, 3], &positions, &columns, &values).unwrap();
    assert_eq!(matrix.format().to_string(), "csr pos=64 crd=8");
    let (_, arrays, stored) = matrix.clone().into_parts();
    let addresses = [arrays[0].as_ptr(), arrays[1].as_ptr(), stored.as_ptr()];
    assert_eq!(addresses, [positions.as_ptr().cast(), columns.as_ptr(), values.as_ptr().cast()]);
    assert_ne!(matrix.into_owned().unwrap().values().as_ptr(), addresses[2]);
}

#[test]
fn disorder_and_repeats_are_normalized() {
    let values = [1.0, 2.0, 4.0];
    for (text, arrays) in [
        ("csr", &[&[0, 3, 3][..], &[2, 0, 2]][..]),
        ("[dense, compressed(nonunique, nonordered)]", &[&[0, 3, 3], &[2, 0, 2]]),
        ("csc", &[&[0, 1, 1, 3], &[0, 0, 0]]),
        ("dcsr", &[&[0, 2], &[0, 0], &[0, 2, 3], &[2, 0, 2]]),
        ("coo", &[&[0, 3], &[0, 0, 0], &[2, 0, 2]]),
        ("coo interleaved", &[&[0, 3], &[0, 2, 0, 0, 0, 2]]),
        ("[dense, loose_compressed]", &[&[0, 3, 0, 0], &[2, 0, 2]]),
        ("bsr(1,1)", &[&[0, 3, 3], &[2, 0, 2]]),
    ] {
        let tensor = parts(text, &[2, 3], arrays, &values).unwrap();
        let expected = if text == "csc" { [1, 0, 6, 0, 0, 0] } else { [2, 0, 5, 0, 0, 0] };
        assert_eq!((tensor.stored(), &elements(Ok(tensor))[..]), (2, &expected[..]), "{text}");
    }
}

#[test]
fn unused_cells_are_never_entries() {
    assert_eq!(elements(parts("csr", &[1, 2], &[&[0, 1], &[1, -9]], &[1.0, 9.0])), [0, 1]);
    for gap in [0.0, f64::NAN] {
        let arrays: [&[i32]; 2] = [&[0, 1, 2, 3], &[1, -9, 0]];
        let loose = parts("[dense, loose_compressed]", &[2, 2], &arrays, &[1.0, gap, 2.0]).unwrap();
        assert_eq!(loose.stored(), if gap == 0.0 { 3 } else { 2 });
        assert_eq!(elements(Ok(loose)), [0, 1, 2, 0]);
    }
    let ragged = parts("bsr(2,2)", &[1, 1], &[&[0, 1], &[0]], &[1.0, 9.0, 9.0, 9.0]).unwrap();
    assert_eq!(ragged.values().as_slice::<f64>().unwrap(), [1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn batches_count_from_zero() {
    let batches = |columns: Vec<i32>| {
        let arrays = vec![vec![0, 1, 2, 0, 2, 2].into(), columns.into()];
        Tensor::from_batches(
            &[2, 2, 2],
            &format("[batch, dense, compressed]", 3),
            arrays,
            vec![1, 2, 3, 4],
            0,
        )
    };
    assert_eq!(elements(batches(vec![1, 0, 0, 1])), [0, 1, 2, 0, 3, 4, 0, 0]);
    assert_refused(batches(vec![1, 0, 0]), "an array of 3 does not split into 2 batches");
    let arrays = vec![[0, 1].repeat(6).into(), vec![0; 6].into()];
    let two_axes = format("[batch, batch, compressed]", 3);
    assert_eq!(
        elements(Tensor::from_batches(&[2, 3, 1], &two_axes, arrays, vec![1, 2, 3, 4, 5, 6], 0)),
        [1, 2, 3, 4, 5, 6]
    );
}

#[test]
fn malformed_arrays_are_explained() {
    for (text, arrays, cause) in [
        ("csr", &[&[0, 1, 2][..]][..], "has 2 index arrays (positions, coordinates), but there are 1"),
        ("csr", &[&[0, 2], &[0, 1]], "compressed level for axis 1, 3 positions are needed, but there are 2"),
        ("csr", &[&[1, 1, 2], &[0, 1]], "positions must start at 0, not 1"),
        ("csr", &[&[0, 3, 2], &[0, 1]], "positions[1] is 3 and the next is 2"),
        ("csr", &[&[0, -1, 2], &[0, 1]], "positions[0] is 0 and the next is -1"),
        ("csr", &[&[0, 1, 3], &[0, 1]], "the last position is 3, but there are 2 coordinates"),
        ("csr", &[&[0, 1, 2], &[0, 4]], "coordinates[1] is 4, but must be at least 0 and below 4"),
        ("csr", &[&[0, 1, 2], &[-1, 0]], "coordinates[0] is -1"),
        ("csr", &[&[0, 1, 1], &[0]], "1 values are needed, but there are 2"),
        ("coo", &[&[0, 2], &[0, 1], &[0]], "2 coordinates are needed, but there are 1"),
        ("coo interleaved", &[&[0, 2], &[0, 1, 0]], "3 interleaved coordinates are not 2 for each entry"),
        ("[dense, loose_compressed]", &[&[0, 2, 0, 2], &[0, 1]], "the ranges overlap"),
        ("1:4", &[&[0, 4]], "offsets[1] is 4, but its group has 4 coordinates"),
        ("bsr(1,2)", &[&[0, 1, 1], &[2]], "coordinates[0] is 2"),
        ("dense", &[], "8 values are needed, but there are 2"),
    ] {
        assert_refused(parts(text, &[2, 4], arrays, &[1.0, 2.0]), cause);
    }
    assert_refused(parts("csr", &[1, 1 << 40], &[&[0, 1], &[-1]], &[1.0]), "coordinates[0] is -1");
    assert_refused(parts("csr", &[1, usize::MAX], &[&[0, 0], &[]], &[]), "at most");
}

/// Whatever assembly accepts must keep every promise that generated code relies on.
#[test]
fn damaged_arrays_are_refused_or_repaired() {
    let (mut refused, mut accepted) = (0, 0);
    for_samples(7, |rng, _, tensor| {
        let (ty, arrays, values) = tensor.clone().into_parts();
        for _ in 0..if arrays.is_empty() { 0 } else { 3 } {
            let mut arrays =
                arrays.iter().map(|array| array.iter().map(|at| at as i64).collect_vec()).collect_vec();
            let victim = rng.random_range(0..arrays.len());
            let array = &mut arrays[victim];
            let [at, other] = [(); 2].map(|()| rng.random_range(0..array.len().max(1)));
            match rng.random_range(0..6) {
                _ if array.is_empty() => array.push(1),
                0 => array.truncate(at),
                1 => array.swap(at, other),
                2 => array[at] = pick(rng, &[-1, i64::MIN, i64::MAX, 1 << 32]),
                _ => array[at] += pick(rng, &[-2, -1, 1, 2]),
            }
            let arrays = arrays.into_iter().map(IndexBuffer::from).collect();
            let Ok(tensor) = Tensor::from_parts(ty.shape(), ty.format(), arrays, values.clone(), ty.fill())
            else {
                refused += 1;
                continue;
            };
            let mut found = capabilities::walk(&tensor);
            found.retain(|_, value| !(ty.format.shows_padding() && value.same_as(ty.fill)));
            assert_eq!(found, tensor.entries().unwrap().collect());
            accepted += 1;
        }
    });
    assert!(refused > 1000 && accepted > 1000, "{refused} refused and {accepted} accepted");
}
