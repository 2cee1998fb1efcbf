#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| sparsegg_fuzz::check_file("a.mtx", bytes));
