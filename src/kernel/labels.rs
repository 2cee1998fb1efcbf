use std::ops::{BitAnd, BitOr, BitOrAssign, Sub};

/// An index variable of a kernel or term.
pub type Label = usize;

/// A set of labels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels(u128);

impl Labels {
    /// The most labels that one kernel or term can have.
    pub const CAPACITY: usize = 128;
    pub const NONE: Labels = Labels(0);

    pub fn of(label: Label) -> Labels {
        Labels(1 << label)
    }

    pub fn below(count: usize) -> Labels {
        Labels(u128::MAX.checked_shr((Self::CAPACITY - count) as u32).unwrap_or(0))
    }

    pub fn contains(self, label: Label) -> bool {
        self.0 >> label & 1 == 1
    }

    pub fn within(self, other: Labels) -> bool {
        (self - other).is_empty()
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// In ascending order.
    pub fn iter(self) -> impl Iterator<Item = Label> + Clone {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as Label)
    }

    /// How many combinations of coordinates there are.
    pub fn volume(self, extents: &[usize]) -> f64 {
        self.iter().map(|label| extents[label] as f64).product::<f64>().min(1e150)
    }
}

impl FromIterator<Label> for Labels {
    fn from_iter<I: IntoIterator<Item = Label>>(labels: I) -> Labels {
        labels.into_iter().fold(Labels::NONE, |set, label| set | Labels::of(label))
    }
}

impl BitOr for Labels {
    type Output = Labels;
    fn bitor(self, other: Labels) -> Labels {
        Labels(self.0 | other.0)
    }
}

impl BitOrAssign for Labels {
    fn bitor_assign(&mut self, other: Labels) {
        self.0 |= other.0;
    }
}

impl BitAnd for Labels {
    type Output = Labels;
    fn bitand(self, other: Labels) -> Labels {
        Labels(self.0 & other.0)
    }
}

impl Sub for Labels {
    type Output = Labels;
    fn sub(self, other: Labels) -> Labels {
        Labels(self.0 & !other.0)
    }
}
