//! Inputs, layouts, and conversions between them as priced steps.

use std::rc::Rc;

use egg::Id;

use super::recipe::{Draft, Layout, Method, Recipe};
use super::{Extractor, Wanted};
use crate::backend::{Unit, Work};
use crate::element::{Scalar, Width};
use crate::kernel::support::Region;
use crate::rules::Sparsity;
use crate::tensor::{Format, LevelKind, TensorType};

/// An estimate may be this many times too low before positions overflow their width.
const HEADROOM: f64 = 16.0;
/// A first level is dense unless it would have this many rows for each entry.
const EMPTIEST_ROWS: f64 = 16.0;

impl Wanted {
    /// Whether a tensor of this type can be handed to the user.
    pub fn accepts(&self, ty: &TensorType) -> bool {
        let (format, wanted) = (ty.format(), &self.format);
        // Other libraries take nothing narrower than 32 bits.
        let fits = |width: Option<Width>, wanted: Option<Width>| {
            width.is_none_or(|width| wanted.map_or(width >= Width::U32, |wanted| width == wanted))
        };
        let widths_fit = fits(format.position_width(), wanted.position_width())
            && fits(format.coordinate_width(), wanted.coordinate_width());
        format.same_levels(wanted)
            && format.is_uniform() == wanted.is_uniform()
            && widths_fit
            && (format.is_dense() || ty.fill().same_as(self.fill))
    }
}

/// Compressed levels in this order, under a dense one where that takes little room.
pub fn compressed(axes: &[usize], shape: &[usize], entries: f64) -> Format {
    let has_rows = axes.len() > 1 && shape[axes[0]] as f64 <= EMPTIEST_ROWS * entries + 1024.0;
    Format::of(axes.iter().enumerate().map(|(level, &axis)| {
        (axis, if level == 0 && has_rows { LevelKind::DENSE } else { LevelKind::COMPRESSED })
    }))
}

/// The set with every axis spelled out.
pub fn on_all_axes(entries: &Sparsity, shape: &[usize]) -> Sparsity {
    let all = Sparsity::even(shape.iter().copied().enumerate(), 1.0);
    if entries.is_nowhere() { Sparsity { count: 1.0, ..all } } else { entries.broadcast(&all) }
}

impl Extractor<'_> {
    pub(super) fn input(&mut self, class: Id, input: usize) -> Rc<Recipe> {
        let description = &self.problem.inputs[input];
        let (ty, statistics) = (description.ty.clone(), &description.statistics);
        let layout = Layout {
            entries: Sparsity::measured(ty.shape(), statistics),
            bytes: ty.footprint(statistics).bytes,
            measured: Some(Rc::new(statistics.clone())),
            pattern: None,
            hollow: false,
            ty,
        };
        self.cook(Draft::new(class, layout, Method::Input(input), Vec::new(), Work::default()))
    }

    /// How a class would be held in arrays of its own. Fails if the format cannot hold its shape.
    pub(super) fn layout(
        &self,
        class: Id,
        format: &Format,
        fill: Scalar,
        from: Option<&Layout>,
    ) -> crate::Result<Layout> {
        let facts = self.problem.graph.facts(class);
        let stored = from.filter(|from| !from.ty.format().is_dense() && !format.is_dense());
        let entries = match (stored, &facts.support) {
            (Some(from), _) => from.entries.clone(),
            (None, Some(support)) if !format.is_dense() => on_all_axes(&support.region, &facts.shape),
            _ => on_all_axes(&Sparsity::full(), &facts.shape),
        };
        // A constant's entries cannot grow.
        let measured = stored.and_then(|from| from.measured.clone());
        let most = if measured.is_some() && facts.constant {
            entries.count
        } else {
            (entries.count * HEADROOM).max(f64::from(i32::MAX))
        };
        let fill = if format.is_dense() { Scalar::zero(facts.dtype) } else { fill };
        let ty = TensorType::new(&facts.shape, facts.dtype, format, fill, most as u64)?;
        let hollow = facts.hides_nan() && stored.is_none_or(|from| from.hollow);
        let mut layout = Layout {
            bytes: facts.volume() * facts.dtype.size() as f64,
            ty,
            pattern: None,
            entries,
            measured,
            hollow,
        };
        if !format.is_dense() {
            layout.bytes = layout.ty.footprint(&layout.statistics()).bytes;
        }
        Ok(layout)
    }

    fn conversion(&mut self, from: &Rc<Recipe>, format: &Format, fill: Scalar) -> crate::Result<Draft> {
        let layout = self.layout(from.class, format, fill, Some(&from.layout))?;
        let (source, cells) = (&from.layout, from.layout.entries.count);
        let is_reordered = !source.ty.format().axes().eq(format.axes());
        let is_sorted = is_reordered && !format.is_dense();
        let work = Work::of(&[
            (if is_sorted { Unit::Sort } else { Unit::Move }, cells),
            (Unit::NearJump, if is_reordered { cells } else { 0.0 }),
            (Unit::Move, if format.is_padded() { 4.0 * cells } else { 0.0 }),
            (Unit::Byte, source.bytes + layout.bytes),
            (Unit::DistantByte, super::cost::distant(source.bytes + layout.bytes)),
            // Converting allocates.
            (Unit::Step, 20.0),
        ]);
        Ok(Draft {
            divisible: true,
            ..Draft::new(from.class, layout, Method::Convert, vec![from.clone()], work)
        })
    }

    /// A recipe in another format, shared by all who ask for it. Dense recipes stay dense.
    pub(super) fn converted(&mut self, from: &Rc<Recipe>, format: &Format) -> Option<Rc<Recipe>> {
        let key = (from.id, format.clone());
        if let Some(known) = self.conversions.get(&key) {
            return known.clone();
        }
        let source = from.layout.ty.format();
        let is_possible =
            format.is_dense() || !source.is_dense() && (self.transposes || source.axes().eq(format.axes()));
        let draft = is_possible.then(|| self.conversion(from, format, from.layout.ty.fill()).ok()).flatten();
        let recipe = draft.map(|draft| self.cook(draft));
        self.conversions.insert(key, recipe.clone());
        recipe
    }

    /// A copy of a recipe for an output, made anew on every call.
    pub(super) fn copy(&mut self, from: &Rc<Recipe>, wanted: &Wanted) -> crate::Result<Rc<Recipe>> {
        let draft = self.conversion(from, &wanted.format, wanted.fill)?;
        let mut recipe = self.cook(draft);
        Rc::get_mut(&mut recipe).expect("it was just made").constant = false;
        Ok(recipe)
    }

    /// The cheapest of these recipes as an output, converted if need be.
    pub(super) fn as_wanted(&mut self, recipes: &[Rc<Recipe>], wanted: &Wanted) -> Option<Rc<Recipe>> {
        let mut fitting = Vec::new();
        for recipe in recipes {
            fitting.extend(if wanted.accepts(&recipe.layout.ty) {
                Some(recipe.clone())
            } else {
                self.copy(recipe, wanted).ok()
            });
        }
        fitting.into_iter().min_by(|a, b| a.needs.total().total_cmp(&b.needs.total()))
    }
}
