use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

use itertools::Itertools;
use tempfile::TempDir;

use super::*;
use crate::element::{DType, Scalar};
use crate::tensor::generate;
use crate::{Error, interruptible};

fn scratch(name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    (folder, path)
}

fn parse(name: &str, contents: impl AsRef<[u8]>) -> crate::Result<Tensor<'static>> {
    let (_folder, path) = scratch(name);
    fs::write(&path, contents).unwrap();
    read(&path)
}

fn market(text: &str) -> crate::Result<Tensor<'static>> {
    parse("a.mtx", format!("%%MatrixMarket {text}"))
}

/// The shape and all elements, as text.
fn show(tensor: crate::Result<Tensor>) -> String {
    let dense = tensor.unwrap().to_dense().unwrap();
    format!("{:?} {}", dense.shape(), (0..dense.stored()).map(|at| dense.values().get(at)).join(" "))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: crate::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "`{message}` does not say `{cause}`");
}

fn npy(dictionary: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(dictionary.len() as u16).to_le_bytes()[..], dictionary.as_bytes(), data].concat()
}

fn array(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy(&format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}\n"), data)
}

#[test]
fn every_type_format_and_fill_survives_every_kind_of_file() {
    let shapes: [&[usize]; 6] = [&[], &[9], &[7, 5], &[0, 3], &[3, 0], &[3, 4, 2]];
    let names = ["a.mtx", "a.MTX.gz", "a.ttx", "a.tns", "a.Tns.GZ", "a.npy", "a.npz"];
    let folder = tempfile::tempdir().unwrap();
    for (case, ((shape, name), dtype)) in
        shapes.iter().cartesian_product(names).cartesian_product(DType::ALL).enumerate()
    {
        let (rank, entries) = (shape.len(), shape.iter().product::<usize>().div_ceil(3));
        let (places, values) = generate::uniform(shape, entries, &Format::coo(rank), case as u64)
            .unwrap()
            .to_coordinates()
            .unwrap();
        let values =
            values.map(|value: f64| num_complex::Complex64::new(200.0 * value - 100.0, value)).unwrap();
        let tensor =
            Tensor::from_coordinates(shape, places, values, &Format::coo(rank)).unwrap().cast(dtype).unwrap();
        let tensor = tensor.with_fill(case % 3 == 0).unwrap();
        let tensor = Format::samples(rank)
            .iter()
            .cycle()
            .skip(case * 7 % 200)
            .find_map(|format| tensor.convert(format).ok())
            .unwrap();

        let (path, is_market) =
            (folder.path().join(format!("{case}{name}")), name.to_lowercase().contains("mtx"));
        if (is_market && rank > 2) || (name == "a.npz" && rank == 0) {
            assert_refused(write(&path, &tensor), "cannot hold");
            assert!(!path.exists());
            continue;
        }
        write(&path, &tensor).unwrap();
        let back = read(&path).unwrap();
        let shape = shape.iter().copied().pad_using(if is_market { 2 } else { 0 }, |_| 1).collect_vec();
        let dtype = match name {
            "a.npy" => dtype,
            "a.npz" => dtype.working(),
            _ => dtype.widest(),
        };
        assert_eq!((back.shape(), back.dtype()), (&shape[..], dtype), "{name}");
        let elements =
            |tensor: &Tensor| tensor.cast(dtype).unwrap().to_dense().unwrap().values().as_bytes().to_vec();
        assert_eq!(elements(&back), elements(&tensor), "{name} {tensor:?}");
    }
}

#[test]
fn extreme_values_and_shapes_survive_text() {
    let side = 5_000_000_000;
    let reals = vec![f64::NAN, f64::NEG_INFINITY, 5e-324, f64::MAX, -0.0, 0.1];
    for values in [
        crate::Buffer::from(reals),
        vec![i64::MIN, i64::MAX, -1, 0, 12_345_678, -999_999_999_999_999_999].into(),
    ] {
        let rows = vec![0, 9_999_998, 9_999_999, 123_456_789, 1 << 32, side - 1];
        let tensor = Tensor::from_coordinates(
            &[side, side],
            vec![rows.clone().into(), rows.into()],
            values,
            &Format::coo(2),
        )
        .unwrap();
        for name in ["a.mtx", "a.ttx.gz", "a.tns", "a.npz"] {
            let (_folder, path) = scratch(name);
            write(&path, &tensor).unwrap();
            let back = read(&path).unwrap();
            assert_eq!(back.format().to_string(), "dcsr crd=64");
            assert_eq!(back.entries().unwrap().collect_vec(), tensor.entries().unwrap().collect_vec());
            assert_refused(write(&path, &tensor.with_fill(1).unwrap()), "needs 200.0 EB");
        }
    }
}

#[test]
fn matrix_market_is_read_in_full() {
    for (text, expected) in [
        ("matrix coordinate real general\n2 2 3\n2 1 1.5D+02\n1 2 0.25-001\n2 1 +1", "[2, 2] 0 0.025 151 0"),
        ("MATRIX Coordinate Pattern Symmetric\n% note\n\n2 2 2\n2 1\n2 2\n", "[2, 2] 0 1 1 1"),
        ("matrix coordinate integer skew-symmetric\n2 2 1\n2 1 -3.0\n", "[2, 2] 0 3 -3 0"),
        ("matrix coordinate complex hermitian\n2 2 2\n1 1 5 0\n2 1 1 2\n", "[2, 2] 5 (1-2j) (1+2j) 0"),
        ("matrix array double general\n2 3\n1\n2\n3\n4\nNaN\n-Infinity\n", "[2, 3] 1 3 nan 2 4 -inf"),
        ("matrix array integer symmetric\n2 2\n1\n2\n3\n", "[2, 2] 1 2 2 3"),
        ("matrix array complex skew-symmetric\n2 2\n1 2\n", "[2, 2] 0 (-1-2j) (1+2j) 0"),
        ("matrix array complex hermitian\n2 2\n1 0\n2 3\n4 0\n", "[2, 2] 1 (2-3j) (2+3j) 4"),
        ("vector coordinate real general\n3 1\n2 7\n", "[3] 0 7 0"),
        ("vector array real general\n2\n.5\n6.\n", "[2] 0.5 6"),
        ("matrix array real general\n3 0\n", "[3, 0] "),
        ("matrix coordinate float general\n1 2 1\n1 2 0.1\n", "[1, 2] 0 0.1"),
        ("matrix coordinate real symmetric\n3 3 3\n2 1 1\n1 3 4\n2 1 2\n", "[3, 3] 0 3 4 3 0 0 4 0 0"),
    ] {
        assert_eq!(show(market(text)), expected, "{text}");
    }
    assert!(market("matrix coordinate pattern general\n9 9 0").unwrap().format().same_levels(&Format::csr()));
}

#[test]
fn matrix_market_tensors_are_read_under_every_text_extension() {
    for (text, expected) in [
        ("tensor coordinate real general\n2 1 3 2\n2 1 1  1.5\n1 1 3  -2.0\n", "[2, 1, 3] 0 0 -2 1.5 0 0"),
        ("tensor coordinate pattern general\n%\n1 2 2 1\n1 2 1 \n", "[1, 2, 2] 0 0 1 0"),
        ("tensor coordinate complex general\n2 1\n2  1.0 -1.0\n", "[2] 0 (1-1j)"),
        ("tensor coordinate integer symmetric\n2 2 1\n2 1 7\n", "[2, 2] 0 7 7 0"),
        ("tensor coordinate integer general\n 1\n  42\n", "[] 42"),
        ("tensor coordinate real general\n 0\n", "[] 0"),
        ("tensor coordinate pattern general\n 1\n \n", "[] 1"),
        ("tensor array real general\n2 3\n1\n2\n3\n4\n5\n6\n", "[2, 3] 1 2 3 4 5 6"),
        ("tensor array integer general\n2 1 3\n1 2 3 \n4\n5 6\n", "[2, 1, 3] 1 2 3 4 5 6"),
        ("tensor array complex general\n2\n1 2 3 4\n", "[2] (1+2j) (3+4j)"),
        ("matrix coordinate real general\n2 2 1\n1 2 5\n", "[2, 2] 0 5 0 0"),
        ("matrix array real general\n2 1\n1\n2\n", "[2, 1] 1 2"),
    ] {
        for name in ["a.ttx", "a.tns", "a.mtx", "a.MM"] {
            assert_eq!(show(parse(name, format!("%%MatrixMarket {text}"))), expected, "{name}: {text}");
        }
    }
    let long_row = format!("tensor array real general\n1 300\n{}", "2 ".repeat(300));
    assert_eq!(market(&long_row).unwrap().to_vec::<f64>().unwrap(), [2.0; 300]);
    let early_version = "%%MatrixMarket matrix coordinate real general\n1 1 2 1\n1 1 2 5\n";
    assert_eq!(show(parse("a.ttx", early_version)), "[1, 1, 2] 0 5");
    assert_refused(
        parse("a.tns", format!("# note\n{early_version}")),
        "line 1: it must start with a line like",
    );
    assert_refused(
        parse("a.ttx", "%%MatrixMarket matrix array real general\n2 2\n1\n2\n3\n4\n"),
        "but row-major in",
    );
}

#[test]
fn ttx_is_written_so_that_no_reader_transposes_it() {
    let (_directory, path) = scratch("a.ttx");
    for (tensor, expected) in [
        (
            Tensor::dense(&[2, 2], vec![1, 2, 0, 4]),
            "coordinate integer general\n2 2 3\n1 1 1\n1 2 2\n2 2 4\n",
        ),
        (Tensor::dense(&[2], vec![0.0, 0.5]), "array real general\n2\n0.0\n0.5\n"),
        (Ok(Tensor::scalar(0.5)), "coordinate real general\n1\n0.5\n"),
    ] {
        write(&path, &tensor.unwrap()).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), format!("%%MatrixMarket tensor {expected}"));
    }
}

#[test]
fn zero_padding_after_a_gzip_member_is_skipped() {
    let compress = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), COMPRESSION);
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    for length in [0, 1, 512, 200_000] {
        let padded = [compress("1 1 5\n2 "), vec![0; length], compress("2 6\n"), vec![0; length]].concat();
        assert_eq!(show(parse("a.tns.gz", &padded)), "[2, 2] 5 0 0 6");
        assert_refused(
            parse("a.tns.gz", [&padded[..], b"3 3 7 is not compressed\n"].concat()),
            "gzip header",
        );
    }
}

#[test]
fn files_as_people_save_them_read_like_clean_ones() {
    let body = (1..=20).map(|row| format!("{row} {} {row}.5\n", row % 3 + 1)).join("");
    let banner = "%%MatrixMarket matrix coordinate real general\n";
    for (name, header, clean) in [("a.mtx", banner, format!("20 3 20\n{body}")), ("a.tns", "", body)] {
        let expected = show(parse(name, format!("{header}{clean}")));
        let ends =
            ["\r\n", "\r", "\n\n", " \t\n  ", " % note\n", "\n# note\n"].map(|end| clean.replace('\n', end));
        let separators =
            ["\t", "   ", ",", ", ", ";", "\u{a0}"].map(|separator| clean.replace(' ', separator));
        for variant in ends.iter().chain(&separators).chain([&clean.trim_end().to_owned()]) {
            assert_eq!(show(parse(name, format!("\u{feff}{header}{variant}"))), expected, "{variant}");
        }
        assert_eq!(show(parse(&format!("{name}.gz"), format!("{header}{clean}"))), expected);
        assert_refused(
            parse(name, format!("{header}{}", clean.replace('.', ","))),
            "`1,5` is not a number; use a decimal point",
        );
        assert_refused(parse(name, clean.encode_utf16().flat_map(u16::to_le_bytes).collect_vec()), "UTF-16");
    }
}

#[test]
fn malformed_text_names_the_file_the_line_and_the_cause() {
    for (text, cause) in [
        ("matrix coordinate real", "a.mtx: line 1: the banner needs four words"),
        ("graph array real general", "line 1: the object must be matrix, vector or tensor, not `graph`"),
        (
            "tensor coordinate real symmetric\n2 2 2 0",
            "line 2: a matrix with a symmetry must be square, not 2×2×2",
        ),
        ("tensor array real general\n9000000000 9000000000 9", "is too large"),
        ("tensor array complex general\n2 1\n1 2 3", "line 3: `1 2 3` has 3 fields, but an entry has 2"),
        (
            "tensor array real general\n2 2\n1 2\n\n3 4 5\n\n\n\n6",
            "line 5: there are more entries than the 4",
        ),
        ("tensor array real general\n2 3\n1 2\n3 4\n\n\nx", "line 7: `x` is not a number"),
        ("tensor coordinate pattern general\n1\n1 1", "line 3: the size line gives rank 0"),
        ("matrix array real general\n2 2\n1 2\n3 4", "line 3: `1 2` has 2 fields"),
        (
            "matrix coordinate real symmetric\n3 3 4\n1 3 5\n2 2 1\n2 1 4\n3 1 5",
            "lists both (3, 1) and (1, 3)",
        ),
        ("matrix array pattern general", "line 1: an array needs values"),
        ("vector array real symmetric", "line 1: a vector cannot be symmetric"),
        ("matrix array real general\n% note", "line 2: it ends before the size line"),
        ("matrix coordinate real general\n2 2", "line 2: the size line must give"),
        ("matrix coordinate real general\n2 -2 0", "line 2: the size -2 is negative"),
        ("matrix array real symmetric\n2 3", "line 2: a matrix with a symmetry must be square"),
        (
            "matrix coordinate real general\n2 2 1\n\n0 1 1",
            "line 4: the index 0 in field 1 is not between 1 and 2",
        ),
        (
            "matrix coordinate real general\n2 2 1\n1 1 1 4",
            "line 3: `1 1 1 4` has 4 fields, but an entry has 3",
        ),
        ("matrix coordinate real general\n2 2 1\n1 1.5", "line 3: `1 1.5` has 2 fields"),
        ("matrix coordinate real general\n2 2 1\n1 1 5\x1b[0m", "line 3: `5\\u{1b}[0m` is not a number"),
        ("matrix coordinate integer general\n2 2 1\n1 1 9223372036854775808", "is not a 64-bit integer"),
        ("vector array real general\n1\n1\n% note\n2", "line 5: there are more entries than the 1"),
        (
            "matrix coordinate real general\n9 9 9000000000000\n1 1 1",
            "reading the 9000000000000 entries that its header promises needs 288.0 TB",
        ),
        ("matrix array real symmetric\n4000000000 4000000000\n1", "that its header promises needs"),
        ("matrix coordinate real general\n9 9 9000\n1 1 1", "line 3: it ends after 1 of the 9000"),
    ] {
        assert_refused(market(text), cause);
    }
    assert_refused(parse("a.mtx", "3 3 0"), "line 1: it must start with a line like");
    assert_refused(parse("a.mtx", ""), "it is empty");
    assert_refused(parse("a.tns", "1".repeat(1 << 17)), "a line of more than");
    assert_refused(parse("a.tns", "1 ".repeat(1 << 14)), "line 1: it has over 100 fields");
    assert_refused(parse("a.csv", ""), "its extension must be");
    assert_refused(read("missing.npy"), "cannot read missing.npy");
    for end in ["\n", "\r\n", "\r"] {
        let lines = (1..=300).map(|line| {
            if line % 7 == 0 {
                ""
            } else if line > 200 {
                "1 x"
            } else {
                "1 2"
            }
        });
        assert_refused(parse("a.tns", lines.collect_vec().join(end)), "line 201: `x` is not a number");
    }
}

#[test]
fn damaged_archives_are_refused() {
    for name in ["a.tns.gz", "a.npz"] {
        let (_folder, path) = scratch(name);
        write(&path, &generate::uniform(&[40, 40], 400, &Format::csr(), 0).unwrap()).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        assert_refused(parse(name, &bytes[..bytes.len() - 30]), name);
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        assert_refused(parse(name, bytes), name);
    }
    assert_refused(parse("a.npz", "<html>"), "it is not a zip archive");
}

#[test]
fn frostt_headers_and_bases_are_told_apart() {
    for (text, expected) in [
        ("# note\n2 1 5\n1 2 6\n", "[2, 2] 0 6 5 0"),
        ("1 0 5\n0 1 6\n", "[2, 2] 0 6 5 0"),
        ("2 0 5\n1 1 6\n", "[3, 2] 0 0 0 6 5 0"),
        ("2.0e+00 1.0e+00 5.0e+00\n", "[2, 1] 0 5"),
        ("2 1\n3 7\n", "[3] 0 1 7"),
        ("2 1\n3 1\n2 1 7\n", "[3, 1] 0 7 0"),
        ("# extended FROSTT format\n2 0\n1 2\n", "[1, 2] 0 0"),
        ("# extended FROSTT format\n1 1\n3\n2 7 8\n", "[3] 0 (7+8j) 0"),
        ("3\n1 1 2\n1 1 1 7\n", "[1, 1, 2] 7 0"),
    ] {
        assert_eq!(show(parse("a.tns", text)), expected, "{text}");
    }
    assert_refused(parse("a.tns", "3 2\n2 2 2\n1 1 1 5\n"), "it ends after 1 of the 2 entries");
    assert_refused(parse("a.tns", "3 1\n2 2 2\n1 3 1 5\n"), "line 3: the index 3 in field 2");
    assert_refused(parse("a.tns", "1 1 1 5\n1 1 5\n"), "line 2: `1 1 5` has 3 fields");
    assert_refused(parse("a.tns", "# nothing\n"), "its shape is unknown");
}

#[test]
fn npy_is_read_in_any_order_and_refused_when_it_lies() {
    let fortran =
        npy("{\"shape\": (2L, 2L), \"fortran_order\": True, \"descr\": \">i2\"}", &[0, 1, 0, 2, 0, 3, 1, 0]);
    assert_eq!(show(parse("a.npy", fortran)), "[2, 2] 1 3 2 256");
    let complex = [1f32.to_be_bytes(), 2f32.to_be_bytes()].concat();
    assert_eq!(show(parse("a.npy", array(">c8", "", &complex))), "[] (1+2j)");
    assert_eq!(show(parse("a.npy", array("<u2", "1,", &[255, 255]))), "[1] 65535");
    assert_eq!(parse("a.npy", array("|b1", "", &[7])).unwrap().item().unwrap(), Scalar::from(true));
    for (bytes, cause) in [
        (array("<f8", "1000000, 1000000", &[0; 8]), "too short for the shape [1000000, 1000000]"),
        (array("<f8", "9000000000, 9000000000, 9", &[]), "too short"),
        (array("<f8", "2,", &[0; 15]), "too short"),
        (array("<f8", "-1,", &[]), "no valid `shape`"),
        (array("<u8", "", &[255; 8]), "does not fit in i64"),
        (array("|O", "", &[]), "its element type `|O`"),
        (array("<f16", "", &[0; 16]), "its element type `f16`"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "its header claims 4294967295 bytes"),
        (b"PK\x03\x04 and so on".to_vec(), "does not start as a .npy file"),
    ] {
        assert_refused(parse("a.npy", bytes), cause);
    }
}

#[test]
fn npz_is_read_in_scipys_formats() {
    let shape = [("shape", "2,", &[2, 3][..])];
    let archive = |format: &str, members: &[(&str, &str, &[i32])]| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let integers = members.iter().chain(&shape).map(|(name, shape, data)| {
            (*name, array("<i4", shape, &data.iter().flat_map(|value| value.to_le_bytes()).collect_vec()))
        });
        for (name, bytes) in integers.chain([("format", array("|S3", "", format.as_bytes()))]) {
            zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&bytes).unwrap();
        }
        parse("a.npz", zip.finish().unwrap().into_inner())
    };
    let diagonals =
        archive("dia", &[("offsets", "2,", &[-1, 1]), ("data", "2, 4", &[1, 9, 9, 9, 9, 2, 3, 9])]);
    assert_eq!(show(diagonals), "[2, 3] 0 2 0 1 0 3");
    let blocks =
        archive("bsr", &[("indptr", "2,", &[0, 1]), ("indices", "1,", &[2]), ("data", "1, 2, 1", &[4, 5])]);
    assert_eq!(show(blocks), "[2, 3] 0 0 4 0 0 5");
    let list =
        |row| archive("coo", &[("row", "2,", &[1, row]), ("col", "2,", &[0, 0]), ("data", "2,", &[4, 5])]);
    assert_eq!(show(list(1)), "[2, 3] 0 0 0 9 0 0");
    assert_refused(list(-1), "entry 1 has coordinate -1");
    assert_refused(archive("csr", &[("data", "1,", &[1])]), "it has no array `indptr`");
    assert_refused(archive("csr", &[("data", "9000000000,", &[1])]), "in its array `data`: it is too short");
    assert_refused(archive("lil", &[("data", "1,", &[1])]), "has a format `lil`");
}

#[test]
fn a_failed_write_or_commit_changes_nothing() {
    let (folder, old) = scratch("old.mtx");
    let [new, blocked] = ["new.npy", "blocked.npy"].map(|name| folder.path().join(name));
    let names =
        || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).sorted().collect_vec();
    fs::write(&old, "old").unwrap();
    assert_refused(write(&old, &generate::dense(&[1, 1, 1], 0).unwrap()), "rank 3");

    let stage_all = || {
        let mut files = StagedFiles::default();
        [&old, &new, &blocked].iter().for_each(|path| files.stage(path, &Tensor::scalar(7)).unwrap());
        assert_refused(files.stage(folder.path().join("./new.npy"), &Tensor::scalar(8)), "the same file");
        files
    };
    let files = stage_all();
    fs::create_dir(&blocked).unwrap();
    assert_refused(files.commit(), "blocked.npy");
    assert_refused(StagedFiles::check(&blocked), "not a regular file");
    assert_refused(StagedFiles::check(folder.path().join("missing/a.npy")), "missing/a.npy");
    assert_eq!(fs::read_to_string(&old).unwrap(), "old");
    assert_eq!(names(), ["blocked.npy", "old.mtx"]);

    fs::remove_dir(&blocked).unwrap();
    stage_all().commit().unwrap();
    assert_eq!(show(read(&old)), "[1, 1] 7");
    assert_eq!(names(), ["blocked.npy", "new.npy", "old.mtx"]);
}

#[test]
fn an_interrupted_read_or_write_changes_nothing() {
    let tensor = generate::uniform(&[40, 40], 400, &Format::csr(), 0).unwrap();
    for name in ["a.mtx", "a.tns.gz", "a.npy", "a.npz"] {
        let (folder, path) = scratch(name);
        let mut stops = 0;
        // Stops at each check in turn, until the write has no more of them.
        while {
            fs::write(&path, "old").unwrap();
            let asked = Cell::new(0);
            interruptible(|| asked.replace(asked.get() + 1) == stops, || write(&path, &tensor)).is_err()
        } {
            assert_eq!(
                (fs::read(&path).unwrap(), fs::read_dir(&folder).unwrap().count()),
                (b"old".into(), 1)
            );
            stops += 1;
        }
        assert!(stops >= 2, "{name}");
        assert_eq!(show(read(&path)), show(Ok(tensor.clone())));
        std::assert_matches!(interruptible(|| true, || read(&path)), Err(Error::Interrupted));
    }
}

#[cfg(unix)]
#[test]
fn writing_keeps_permissions_and_follows_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, target) = scratch("target.npy");
    let [link, plain] = ["link.npy", "plain"].map(|name| folder.path().join(name));
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    symlink("target.npy", &link).unwrap();
    fs::write(&plain, "").unwrap();
    write(&link, &Tensor::scalar(1)).unwrap();
    assert_eq!(mode(&target), mode(&plain));

    fs::set_permissions(&target, fs::Permissions::from_mode(0o640)).unwrap();
    write(&link, &Tensor::scalar(2)).unwrap();
    assert_eq!((mode(&target), link.is_symlink(), &show(read(&target))[..]), (0o640, true, "[] 2"));
    fs::set_permissions(&target, fs::Permissions::from_mode(0o440)).unwrap();
    assert_refused(write(&link, &Tensor::scalar(3)), "read-only");
}
