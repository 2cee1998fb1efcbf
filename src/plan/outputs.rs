use std::ops::Index;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::tensor::Tensor;

/// The results of one call, by name and in the program's order. Indexing by a missing name panics.
#[derive(Clone, Debug)]
pub struct Outputs {
    pub(super) names: Arc<[String]>,
    /// With a gap for each that went into the caller's array.
    pub(super) tensors: SmallVec<Option<Box<Tensor<'static>>>, 4>,
}

impl Outputs {
    /// The result with this name.
    pub fn get(&self, name: &str) -> Option<&Tensor<'static>> {
        self.iter().find(|&(own, _)| own == name).map(|(_, tensor)| tensor)
    }

    /// Removes and returns the result with this name.
    pub fn take(&mut self, name: &str) -> Option<Tensor<'static>> {
        Some(*self.tensors[self.names.iter().position(|own| own == name)?].take()?)
    }

    /// Each result with its name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Tensor<'static>)> {
        self.names
            .iter()
            .zip(&self.tensors)
            .filter_map(|(name, tensor)| Some((name.as_str(), tensor.as_deref()?)))
    }
}

impl Index<&str> for Outputs {
    type Output = Tensor<'static>;

    fn index(&self, name: &str) -> &Tensor<'static> {
        self.get(name).unwrap_or_else(|| panic!("there is no result named `{name}`"))
    }
}
