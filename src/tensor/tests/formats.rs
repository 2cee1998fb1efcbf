use super::*;

#[test]
fn names_are_level_lists() {
    for (name, rank, levels) in [
        ("dense", 0, "[]"),
        ("compressed", 1, "[compressed]"),
        ("CSR", 2, "dense,compressed"),
        ("csr", 3, "[dense, dense, compressed]"),
        ("csc", 2, "[1: dense, 0: compressed]"),
        ("dcsc", 2, "1:compressed 0:compressed"),
        ("csf", 3, "[compressed, compressed, compressed]"),
        ("coo", 3, "[compressed(nonunique), singleton(nonunique, soa), singleton(soa)]"),
        ("bsr(2, 3)", 2, "[dense, blocked(2,3,row)]"),
        ("2:4", 2, "[dense, structured(2,4)]"),
        ("csr,pos=8,crd = 16,uniform", 2, "[dense, compressed] uniform crd=16 pos=8"),
    ] {
        assert_eq!(format(name, rank), format(levels, rank), "{name}");
    }
}

#[test]
fn formats_print_as_they_parse() {
    for rank in 0..4 {
        for sample in Format::samples(rank) {
            let resolved = |format: &Format| {
                TensorType::new(&vec![5; rank], DType::F32, format, false.into(), 9).unwrap()
            };
            assert_eq!(resolved(&format(&sample.to_string(), rank)), resolved(&sample));
            assert_eq!(FormatSpec::from(sample.clone()).for_rank(rank).unwrap(), sample);
        }
    }
    assert_eq!(Format::csf(2).to_string(), "dcsr");
    assert_eq!(Format::dense(2).ordered(&[1, 0]).to_string(), "[1: dense, 0: dense]");
}

#[test]
fn samples_hold_every_registered_level() {
    let sampled = Format::samples(2)
        .iter()
        .flat_map(|format| format.levels.clone())
        .map(|level| level.kind)
        .collect_vec();
    assert!(level::REGISTRY.iter().flat_map(|level| (level.samples)()).all(|kind| sampled.contains(&kind)));
}

#[test]
fn invalid_formats_are_explained() {
    for (text, rank, cause) in [
        ("", 2, "it names no format"),
        ("ell", 2, "no format has that name; use one of dense, compressed, csr"),
        ("csr", 1, "the format `csr` is for tensors of rank 2 to 64, but this one has rank 1"),
        ("[dense, compressed]", 3, "rank 2, but this one has rank 3"),
        ("csr(2)", 2, "`csr` takes no arguments"),
        ("bsr", 2, "blocks need a positive number of rows"),
        ("bsr(0,2)", 2, "blocks need a positive number of rows"),
        ("bsr(2,2", 2, "`(` and `)` do not pair up"),
        ("5:4", 2, "1 ≤ n ≤ m ≤ 256"),
        ("csr pos=12", 2, "a width is 8, 16, 32 or 64, not `12`"),
        ("csr interleaved", 2, "only singleton levels can be `interleaved`"),
        ("[dense, hashed]", 2, "`hashed` is not a level or an option"),
        ("[0: dense, compressed]", 2, "give an axis for every level or for none"),
        ("[0: dense, 0: compressed]", 2, "two levels store axis 0"),
        ("[0: dense, 2: compressed]", 2, "there is no axis 2"),
        ("[dense, singleton]", 2, "`singleton` must follow a compressed"),
        ("[compressed, singleton, dense]", 3, "can be followed only by singleton levels"),
        ("[dense, batch]", 2, "`batch` must come before"),
        ("[structured(2,4), dense]", 2, "`structured(2,4)` must come last"),
        ("[compressed, blocked(2,2)]", 2, "can follow only dense levels"),
        ("[blocked(2,2)]", 1, "needs a dense level before it"),
    ] {
        assert_refused(Format::parse(text, rank), cause);
    }
}
