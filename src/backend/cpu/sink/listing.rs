//! The ways in which a workspace lists its entries, for each instruction set.
//!
//! # Safety
//!
//! Each `unsafe fn` here takes the address of a workspace with the given layout, or a place in one, in which
//! only coordinates in range have been marked or noted, each noted one once.

use super::workspace::Layout;
use crate::ir::Listing;
use crate::tensor::{Element, with_element};

/// Lists the workspace at an address, given its layout and how many coordinates are noted in it.
pub type Lister = unsafe fn(*mut u8, &Layout, usize) -> usize;

/// Those that this processor can run, fastest first.
pub fn listers() -> impl Iterator<Item = Lister> {
    let listers: [Option<Lister>; _] = [
        #[cfg(target_arch = "x86_64")]
        pulp::x86::V3::is_available().then_some(list_with_avx2),
        Some(list_portably),
    ];
    listers.into_iter().flatten()
}

type Group = [u8; Layout::GROUP];

unsafe fn list_portably(start: *mut u8, layout: &Layout, noted: usize) -> usize {
    // The product gathers the top bits of eight bytes in its top byte.
    let byte = |word: &[u8; 8]| u64::from_le_bytes(*word).wrapping_mul(0x0002_0408_1020_4081) >> 56;
    let marked = |group: &Group| group.as_chunks().0.iter().rfold(0, |bits, word| bits << 8 | byte(word));
    // SAFETY: the caller's promise, passed on.
    unsafe { list(start, layout, noted, marked) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,bmi1,popcnt")]
unsafe fn list_with_avx2(start: *mut u8, layout: &Layout, noted: usize) -> usize {
    let half = |marks: &[u8; 32]| std::arch::x86_64::_mm256_movemask_epi8(bytemuck::cast(*marks)) as u32;
    let marked = |group: &Group| {
        group.as_chunks().0.iter().rfold(0, |bits, marks| bits << 32 | u64::from(half(marks)))
    };
    // SAFETY: the caller's promise, passed on.
    unsafe { list(start, layout, noted, marked) }
}

/// `marked` turns a group's marks into bits.
#[inline(always)]
unsafe fn list(start: *mut u8, layout: &Layout, noted: usize, marked: impl Fn(&Group) -> u64) -> usize {
    // SAFETY: the caller's promise, passed on.
    unsafe {
        match layout.listing {
            Listing::Sorted => return sort_noted(start, layout, noted),
            Listing::Scanned => with_element!(layout.identity.dtype(), T => mark_values::<T>(start, layout)),
            Listing::Marked => {}
        }
        list_levels(start, layout, marked)
    }
}

/// Sorts the list, and clears its coordinates' marks.
#[inline(always)]
unsafe fn sort_noted(start: *mut u8, layout: &Layout, noted: usize) -> usize {
    // SAFETY: the list has so many distinct coordinates in range, and room for a group more.
    unsafe {
        let (list, marks) = (start.add(layout.list).cast::<u32>(), start.add(layout.marks[0]));
        match noted {
            ..=8 => sort_few::<8>(list, noted, marks),
            9..=32 => sort_few::<32>(list, noted, marks),
            _ => {
                let list = std::slice::from_raw_parts_mut(list, noted);
                list.sort_unstable();
                list.iter().for_each(|&coordinate| marks.add(coordinate as usize).write(0));
            }
        }
    }
    noted
}

/// Puts each coordinate after as many as are less than it, which takes no branch on their order.
#[inline(always)]
unsafe fn sort_few<const MOST: usize>(list: *mut u32, noted: usize, marks: *mut u8) {
    // SAFETY: as for `sort_noted`. Distinct coordinates get distinct places below `noted`.
    unsafe {
        let (keys, mut places) = (list.cast::<[u32; MOST]>().read(), [0u32; MOST]);
        for &key in &keys[..noted] {
            places.iter_mut().zip(&keys).for_each(|(place, &other)| *place += u32::from(key < other));
        }
        for (&key, &place) in keys[..noted].iter().zip(&places) {
            list.add(place as usize).write(key);
            marks.add(key as usize).write(0);
        }
    }
}

/// Marks each value that is not the identity, and every group above.
#[inline(always)]
unsafe fn mark_values<T: Element + PartialEq>(start: *mut u8, layout: &Layout) {
    // SAFETY: each level has a mark for each group below, and the values have the identity's type.
    unsafe {
        let (identity, mut count) = (T::from_scalar(layout.identity), layout.extent);
        let values = std::slice::from_raw_parts(start.add(layout.values).cast::<T>(), count);
        let marks = std::slice::from_raw_parts_mut(start.add(layout.marks[0]), count);
        marks
            .iter_mut()
            .zip(values)
            .for_each(|(mark, value)| *mark = if *value == identity { 0 } else { Layout::MARK });
        for &level in &layout.marks[1..] {
            count = count.div_ceil(Layout::GROUP);
            start.add(level).write_bytes(Layout::MARK, count);
        }
    }
}
/// Each level is one flat loop, so a sparse fibre mispredicts about once a level and not once a group.
#[inline(always)]
unsafe fn list_levels(start: *mut u8, layout: &Layout, marked: impl Fn(&Group) -> u64) -> usize {
    const TOP: [u32; Layout::MOST_TOP_GROUPS] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
    let mut groups = &TOP[..layout.top_groups];
    for (level, &marks) in layout.marks.iter().enumerate().rev() {
        // SAFETY: only the marks of coordinates in range are ever set, so the groups exist and the
        // list has room. Neighbouring levels use different lists, the lowest taking the long one.
        unsafe {
            let to = start.add(if level % 2 == 0 { layout.list } else { layout.spare }).cast::<u32>();
            let (marks, mut count) = (start.add(marks).cast::<Group>(), 0);
            for &number in groups {
                let group = marks.add(number as usize);
                count += list_bits(marked(&*group), number * Layout::GROUP as u32, to.add(count));
                group.write([0; Layout::GROUP]);
            }
            groups = std::slice::from_raw_parts(to, count);
        }
    }
    groups.len()
}

/// Writes `first + k` for each set bit `k`, and counts them. It writes four at a time, needed or not,
/// which keeps the branch predictable, and by volatile stores, which keeps them scalar.
#[inline(always)]
unsafe fn list_bits(mut bits: u64, first: u32, mut to: *mut u32) -> usize {
    let count = bits.count_ones() as usize;
    loop {
        for _ in 0..4 {
            // SAFETY: the caller gives room for 64, and 16 rounds use up any bits.
            unsafe {
                to.write_volatile(first.wrapping_add(bits.trailing_zeros()));
                to = to.add(1);
            }
            bits &= bits.wrapping_sub(1);
        }
        if bits == 0 {
            return count;
        }
    }
}
