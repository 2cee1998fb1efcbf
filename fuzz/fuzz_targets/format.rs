#![no_main]

use sparsegg::{Format, FormatSpec, generate};
use sparsegg_fuzz::{check_message, check_valid};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let spec = match text.parse::<FormatSpec>() {
        Ok(spec) => spec,
        Err(error) => return check_message(&error),
    };
    for rank in 0..=4 {
        match spec.for_rank(rank) {
            Ok(format) => check(&format),
            Err(error) => check_message(&error),
        }
    }
});

/// The format prints as text that means the same, and a tensor comes through it unchanged or is refused.
fn check(format: &Format) {
    let printed = format.to_string();
    let reparsed = Format::parse(&printed, format.rank()).unwrap();
    assert_eq!(reparsed.to_string(), printed);
    assert!(reparsed.same_levels(format), "{printed}");

    // A huge block is stored whole, which takes seconds.
    let sides = printed.split(['(', ',', ')']).filter_map(|word| word.parse::<f64>().ok());
    if sides.product::<f64>() > 2000.0 {
        return;
    }
    let shape = &[3, 5, 2, 4][..format.rank()];
    let tensor = generate::uniform(shape, 1 + format.rank(), &Format::coo(format.rank()), 0).unwrap();
    match tensor.convert(format) {
        Ok(converted) => {
            check_valid(&converted);
            assert_eq!(converted.to_vec::<f64>().unwrap(), tensor.to_vec::<f64>().unwrap(), "{printed}");
        }
        Err(error) => check_message(&error),
    }
}
