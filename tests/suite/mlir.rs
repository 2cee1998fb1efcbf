//! The spellings in the manual's table for MLIR users.

use sparsegg::{FormatSpec, Program};

#[test]
fn every_spelling_in_the_table_parses() {
    let rows = include_str!("../../docs/mlir.md").lines().filter_map(|row| row.split('|').nth(2));
    let (mut programs, mut formats) = (0, 0);
    for spelling in rows.flat_map(|cell| cell.split('`').skip(1).step_by(2)) {
        if spelling.contains(" = ") {
            Program::parse(spelling).unwrap_or_else(|error| panic!("{error}"));
            programs += 1;
        } else if ["[", "csr", "coo", "bsr", "2:4", "sell", "dia"]
            .iter()
            .any(|start| spelling.starts_with(start))
        {
            spelling.parse::<FormatSpec>().unwrap_or_else(|error| panic!("{error}"));
            formats += 1;
        }
    }
    assert!(programs >= 15 && formats >= 15, "{programs} programs and {formats} formats");
}
