//! The parts of a sink that generated code does not reach on every processor. The rest is tested with the compiler.

use itertools::Itertools;

use super::growable::Growable;
use super::*;
use crate::element::{Reduction, Width};
use crate::ir::Listing;

fn assembly(extent: usize) -> Assembly {
    let (fill, fold) = (0f32.into(), Reduction::Sum);
    Assembly {
        extents: vec![extent],
        fill,
        width: Width::U64,
        fold,
        workspace: Some(Listing::Marked),
        ordered: true,
    }
}

#[test]
fn every_instruction_set_lists_marks_in_order() {
    for (lister, extent) in listers().cartesian_product([0, 5, 1024, 70_000]) {
        let (layout, mut workspace) =
            (Layout::of(&assembly(extent)), Workspace::new(&assembly(extent), lister).unwrap());
        for step in [1, 3, 7, 61, 9000] {
            let marked = (0..extent as u32).rev().step_by(step).rev().collect_vec();
            for (&coordinate, (level, marks)) in
                marked.iter().cartesian_product(layout.marks.iter().enumerate())
            {
                let group = coordinate as usize / Layout::GROUP.pow(level as u32);
                // SAFETY: the coordinate is in range, so its marks are in the workspace.
                unsafe { workspace.start.add(marks + group).write(Layout::MARK) };
            }
            let count = workspace.list(0);
            // SAFETY: that many were just listed.
            let listed =
                unsafe { std::slice::from_raw_parts(workspace.start.add(layout.list).cast::<u32>(), count) };
            assert_eq!(listed, marked);
            assert_eq!(workspace.list(0), 0);
        }
    }
}

#[test]
fn growing_keeps_the_cells() {
    let mut cells = Growable::of::<u8>();
    cells.grow_to(3).unwrap();
    // SAFETY: there is room for three.
    unsafe { cells.start.cast::<[u8; 3]>().write([4, 5, 6]) };
    for capacity in [1000, 5 << 20, 11 << 20] {
        cells.grow_to(capacity).unwrap();
        assert!(cells.capacity() >= capacity);
    }
    assert!(cells.grow_to(usize::MAX).is_err());
    // SAFETY: three were written.
    assert_eq!(unsafe { cells.take::<u8>(3) }, [4, 5, 6]);
}

#[test]
fn a_vast_workspace_is_refused() {
    let error = Sink::new(&assembly(1 << 40)).err().unwrap();
    assert_eq!(error.to_string(), "a workspace covers at most 4294967296 coordinates, not 1099511627776");
}
