use super::*;
use crate::element::{Reduction, Width};
use crate::tensor::footprint::Footprint;

#[test]
fn every_format_holds_its_tensor_and_converts_to_others() {
    let samples = [1, 2, 3].map(Format::samples);
    for_samples(2, |rng, model, tensor| {
        model.check(tensor);
        model.check(&tensor.clone().into_owned().unwrap());
        let dense = tensor.to_dense().unwrap();
        assert_eq!((0..dense.stored()).map(|at| dense.values().get(at)).collect_vec(), model.elements());
        for _ in 0..2 {
            let format = pick(rng, &samples[tensor.rank() - 1]);
            if let Some(converted) = fitting(tensor.convert(&format), &format) {
                assert!(converted.format().same_levels(&format));
                model.check(&converted);
            }
        }
    });
}

#[test]
fn fills_types_and_axes_change_in_every_format() {
    for_samples(3, |rng, model, tensor| {
        let mut axes = (0..tensor.rank()).collect_vec();
        axes.rotate_left(rng.random_range(0..tensor.rank()));
        let permute = |place: &[usize]| axes.iter().map(|&axis| place[axis]).collect_vec();
        let entries = model.entries.iter().map(|(place, &value)| (permute(place), value)).collect();
        Model { shape: permute(&model.shape), fill: model.fill, entries }
            .check(&tensor.permuted(&axes).unwrap());

        let entries =
            model.entries.iter().map(|(place, value)| (place.clone(), value.cast(DType::C128))).collect();
        let mut wide = Model { fill: model.fill.cast(DType::C128), entries, ..model.clone() };
        let tensor = tensor.cast(DType::C128).unwrap();
        wide.check(&tensor);
        if !tensor.format().is_dense() {
            wide.fill = Scalar::float(DType::C128, 99.0);
            wide.check(&tensor.with_fill(99).unwrap());
        }
    });
}

#[test]
fn uniform_formats_store_one_value() {
    for_samples(4, |_, model, tensor| {
        let format = tensor.format().clone().with_uniform(true);
        if format.shows_padding() {
            return assert_refused(tensor.convert(&format), "`uniform` stores one value");
        }
        if !model.entries.values().all_equal() {
            assert_refused(tensor.convert(&format), "different values");
        }
        let mut model = model.clone();
        let first = model.entries.values().next().copied();
        model.entries.values_mut().for_each(|value| *value = first.unwrap());
        let uniform = model.stored_as(&format).unwrap();
        assert_eq!(uniform.values().len(), 1);
        model.check(&uniform);
        assert_eq!(capabilities::walk(&uniform), model.entries);
    });
}

#[test]
fn statistics_and_footprints_match_the_tensor() {
    for_samples(5, |_, model, tensor| {
        let statistics = tensor.statistics().unwrap();
        if !tensor.format().is_dense() {
            assert_eq!(statistics.entries as usize, model.entries.len());
            assert_eq!(statistics.uniform, model.entries.values().all_equal());
            for (axis, measured) in statistics.axes.iter().enumerate() {
                let degrees =
                    model.entries.keys().map(|place| place[axis]).counts().into_values().collect_vec();
                let longest = degrees.iter().max().map_or(0, |&degree| degree as u64);
                let squares = degrees.iter().map(|degree| degree * degree).sum::<usize>() as f64;
                assert_eq!(*measured, AxisStatistics { occupied: degrees.len() as u64, longest, squares });
            }
        }
        if tensor.rank() != 2 || model.entries.is_empty() {
            return;
        }
        let rows = tensor.convert(&Format::csr().ordered(&tensor.format().axes().collect_vec())).unwrap();
        let (cells, entries) = (tensor.stored() as f64, model.entries.len());
        match tensor.format().levels[1].kind {
            // It estimates from the degrees alone.
            LevelKind::Sliced(_) => {}
            // A matrix this small is its own sample.
            kind @ (LevelKind::Blocked(_) | LevelKind::Diagonal(_)) => {
                let measured = rows.padding([kind].into_iter(), entries as u64).unwrap();
                assert_eq!(measured, [(kind, cells / entries as f64)], "{tensor:?}");
            }
            _ => {
                let (_, arrays, values) = tensor.clone().into_parts();
                let index_bytes: usize = arrays.iter().map(|array| array.as_bytes().len()).sum();
                let exact = Footprint { cells, bytes: (index_bytes + values.as_bytes().len()) as f64 };
                assert_eq!(tensor.ty().footprint(&rows.statistics().unwrap()), exact, "{tensor:?}");
            }
        }
    });
}

#[test]
fn assumed_statistics_are_near_those_of_a_random_tensor() {
    let tensor = generate::uniform(&[2000, 500], 3000, &Format::csr(), 1).unwrap();
    let assumed = Statistics::assume(tensor.shape(), 3000);
    for (measured, assumed) in tensor.statistics().unwrap().axes.iter().zip(&assumed.axes) {
        assert!((measured.occupied as f64 / assumed.occupied as f64 - 1.0).abs() < 0.05);
        assert!((measured.squares / assumed.squares - 1.0).abs() < 0.1);
        assert!(measured.longest <= assumed.longest && assumed.longest <= 2 * measured.longest);
    }
    let blocks = tensor.convert(&format("bsr(8,8)", 2)).unwrap();
    assert!((blocks.ty().footprint(&assumed).cells / blocks.stored() as f64 - 1.0).abs() < 0.05);
    assert_eq!(Statistics::dense(&[3, 4]).axes[0], AxisStatistics { occupied: 3, longest: 4, squares: 48.0 });
}

/// The shapes reach each way of sorting: by the first axis or by top bits, in 32 or 64 bits, and by comparing.
#[test]
fn coordinates_in_any_order_are_sorted_and_summed_on_any_threads() {
    let rng = &mut seeded(6);
    let shapes: [&[usize]; 9] = [
        &[50],
        &[1 << 50],
        &[30, 20],
        &[300, 3],
        &[40, 1 << 40],
        &[9000, 9000],
        &[5_000_000_000; 2],
        &[6, 7, 8],
        &[9, 1 << 40, 1 << 40],
    ];
    for (shape, threads) in shapes.into_iter().cartesian_product([1, 3]) {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        let places = (0..400)
            .map(|_| shape.iter().map(|&extent| rng.random_range(0..extent)).collect_vec())
            .collect_vec();
        let draws = (0..700).map(|_| (pick(rng, &places), rng.random_range(1..9i64))).collect_vec();
        let entries = draws
            .iter()
            .cloned()
            .into_grouping_map()
            .sum()
            .into_iter()
            .map(|(place, sum)| (place, sum.into()));
        let model = Model { shape: shape.into(), fill: 0i64.into(), entries: entries.collect() };
        let columns =
            (0..shape.len()).map(|axis| draws.iter().map(|draw| draw.0[axis]).collect_vec().into()).collect();
        let values = draws.iter().map(|draw| draw.1).collect_vec();
        pool.install(|| {
            let csf = Tensor::from_coordinates(shape, columns, values, &Format::csf(shape.len())).unwrap();
            model.check(&csf);
            for axes in (0..shape.len()).permutations(shape.len()) {
                model.check(&csf.convert(&Format::coo(shape.len()).ordered(&axes)).unwrap());
            }
            if shape.len() == 2 && shape[0].max(shape[1]) < 10_000 {
                model.check(&csf.convert(&Format::csr()).unwrap().convert(&Format::csc()).unwrap());
            }
        });
    }
}

#[test]
fn halves_sum_their_repeats_in_single_precision() {
    let ones = std::iter::repeat_n((0, 0, half::bf16::ONE), 512);
    assert_eq!(Tensor::from_triplets([1, 1], ones).unwrap().item().unwrap().to_f64(), 512.0);
}

#[test]
fn a_hypersparse_matrix_takes_only_what_its_entries_need() {
    let side = 5_000_000_000usize;
    let columns = vec![vec![side - 1, 3].into(), vec![7, side - 2].into()];
    let coo = Tensor::from_coordinates(&[side, side], columns, vec![1.0, 2.0], &Format::coo(2)).unwrap();
    let dcsc = coo.convert(&format("dcsc", 2)).unwrap();
    assert_eq!(dcsc.index_arrays().iter().map(IndexBuffer::len).collect_vec(), [2, 2, 3, 2]);
    assert_eq!(dcsc.format().to_string(), "dcsc crd=64");
    assert_eq!(dcsc.statistics().unwrap().axes[0], AxisStatistics { occupied: 2, longest: 1, squares: 2.0 });
    for (name, size) in [("csr", "20.0 GB"), ("dense", "200.0 EB"), ("2:4", "112.5 EB")] {
        let refusal = message(coo.convert(&format(name, 2)));
        assert!(refusal.contains("5000000000×5000000000") && refusal.contains(size), "{refusal}");
    }
    let nothing = Tensor::dense(&[side, side, 0], Vec::<f32>::new()).unwrap();
    assert_eq!(nothing.convert(&Format::csf(3)).unwrap().to_dense().unwrap().stored(), 0);
}

#[test]
fn widths_are_chosen_and_checked() {
    let tensor = generate::uniform(&[200, 300], 256, &Format::csr(), 0).unwrap();
    let widths = |text| {
        let format = tensor.convert(&format(text, 2)).unwrap().format().clone();
        (format.position_width().unwrap(), format.coordinate_width().unwrap())
    };
    assert_eq!(widths("csr"), (Width::U32, Width::U32));
    assert_eq!(widths("csr narrow"), (Width::U16, Width::U16));
    assert_eq!(widths("csc narrow pos=64"), (Width::U64, Width::U8));
    assert_eq!(widths("bsr(1,2) narrow").1, Width::U8);
    assert_refused(tensor.convert(&format("csr pos=8", 2)), "positions up to 256 do not fit in 8 bits");
    assert_refused(tensor.convert(&format("csr crd=8", 2)), "coordinates up to 299 do not fit in 8 bits");
    let big = TensorType::new(&[1 << 20; 2], DType::F32, &Format::csr(), false.into(), 1 << 31).unwrap();
    assert_eq!(big.to_string(), "f32[1048576, 1048576] csr pos=64");
}

#[test]
fn structured_formats_refuse_and_never_prune() {
    let row = |values: [f64; 3]| Tensor::csr([1, 6], vec![0, 3], vec![0, 1, 3], values.to_vec()).unwrap();
    assert_refused(row([1.0, 2.0, 3.0]).convert(&format("2:4", 2)), "row 0 has 3 entries in columns 0 to 3");
    let with_stored_zero = row([1.0, 0.0, 3.0]).convert(&format("2:4", 2)).unwrap();
    assert_eq!(with_stored_zero.values().as_slice::<f64>().unwrap(), [1.0, 3.0, 0.0, 0.0]);
}

#[test]
fn stored_zeros_stay_entries_under_a_new_fill() {
    let matrix = Tensor::from_triplets([1, 2], [(0, 0, 0.0)]).unwrap().convert(&Format::csc()).unwrap();
    assert_eq!(matrix.with_fill(f64::INFINITY).unwrap().to_vec::<f64>().unwrap(), [0.0, f64::INFINITY]);
    let integers = matrix.cast(DType::I8).unwrap();
    for fill in [0.5, 300.0, f64::INFINITY] {
        assert_refused(integers.with_fill(fill), "a tensor of i8 cannot have the fill value");
    }
}

#[test]
fn fibres_become_any_format() {
    let build = |text, prefixes: &[u64], coordinates: Vec<u32>, fold| {
        let ty = TensorType::new(&[3, 4], DType::I32, &format(text, 2), false.into(), 3).unwrap();
        let (coordinates, values) = (IndexBuffer::from(coordinates), Buffer::from(vec![5, 6, 7]));
        let addresses = (coordinates.as_ptr(), values.as_ptr());
        let fibres = Fibres { axes: &[0, 1], prefixes, ends: &[2, 3], coordinates, values, fold };
        // SAFETY: the coordinates below are in bounds, and sorted where there is no fold.
        let tensor = unsafe { Tensor::from_fibres(&ty, fibres) }.unwrap();
        assert_eq!(tensor.ty(), &ty);
        let kept = tensor.index_arrays().last().map(|last| (last.as_ptr(), tensor.values().as_ptr()))
            == Some(addresses);
        (tensor.to_vec::<i32>().unwrap(), kept)
    };
    for (text, kept) in [("csr", true), ("dcsr", true), ("csc", false), ("bsr(2,2)", false), ("dense", false)]
    {
        assert_eq!(
            build(text, &[0, 2], vec![1, 3, 0], None),
            (vec![0, 5, 0, 6, 0, 0, 0, 0, 7, 0, 0, 0], kept)
        );
        assert_eq!(build(text, &[1, 1], vec![3, 1, 3], Some(Reduction::Max)).0[4..8], [0, 6, 0, 7]);
    }
}
