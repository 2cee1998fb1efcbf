//! Reads of inputs and of earlier results.

use itertools::Itertools;

use super::operation::commuted;
use super::write::{Class, IndexId, Writer, Written};
use super::{Dice, data};

fn subscripted(name: &str, subscripts: &[String]) -> String {
    if subscripts.is_empty() { name.to_owned() } else { format!("{name}[{}]", subscripts.join(",")) }
}

/// Up to four of the indices, in any order, most often two and with the innermost among them.
fn some_of(scope: &[IndexId], dice: &mut Dice) -> Vec<IndexId> {
    let mut chosen: Vec<IndexId> = scope.iter().rev().copied().collect();
    if dice.one_in(2) {
        dice.shuffle(&mut chosen);
    }
    chosen.truncate(dice.pick(&[1, 2, 2, 2, 2, 3, 4]));
    dice.shuffle(&mut chosen);
    chosen
}

impl Writer<'_> {
    /// Reads one of the few inputs that have these axes, in whichever order it has them.
    fn read_input(&mut self, mut axes: Vec<(String, usize)>, dice: &mut Dice) -> Written {
        let variant = dice.below(3);
        axes.sort_by_key(|axis| if variant == 0 { usize::MAX - axis.1 } else { axis.1 });
        let shape: Vec<usize> = axes.iter().map(|axis| axis.1).collect();
        let mut source = Dice::new(self.recipe.seed).at(shape.len()).at(variant);
        let dtype = source.pick(&self.recipe.dtypes);
        let letter = ["a", "x", "A", "T", "U"][shape.len().min(4)];
        let number = self.made.len();
        let name = self.made.entry((shape.clone(), variant)).or_insert(format!("{letter}{number}")).clone();
        self.inputs.entry(name.clone()).or_insert_with(|| data::array(source, &shape, dtype, self.recipe));
        Written::same(
            subscripted(&name, &axes.into_iter().map(|axis| axis.0).collect_vec()),
            Class::of(dtype),
        )
    }

    /// A subscript that spans its axis.
    fn anchor(&mut self, index: IndexId) -> (String, usize) {
        let index = &mut self.indices[index];
        index.is_anchored = true;
        (index.name.clone(), index.extent)
    }

    pub fn plain_input(&mut self, indices: &[IndexId], dice: &mut Dice) -> Written {
        let axes = indices.iter().map(|&index| self.anchor(index)).collect();
        self.read_input(axes, dice)
    }

    pub fn read(&mut self, scope: &[IndexId], dice: &mut Dice) -> Written {
        let indices = some_of(scope, dice);
        if !self.assigned.is_empty() && !dice.one_in(3) {
            let earlier = dice.below(self.assigned.len());
            if let Some(written) = self.read_assigned(earlier, scope, dice) {
                return written;
            }
        }
        self.plain_input(&indices, dice)
    }

    /// Reads an earlier result, summing over the axes that no index in scope fits.
    fn read_assigned(&mut self, position: usize, scope: &[IndexId], dice: &mut Dice) -> Option<Written> {
        let mut unused = scope.to_vec();
        dice.shuffle(&mut unused);
        let shape = self.assigned[position].shape.clone();
        let mut take =
            |length| Some(unused.remove(unused.iter().position(|&id| self.indices[id].extent == length)?));
        let fitted: Vec<Option<IndexId>> = shape.iter().map(|&length| take(length)).collect();
        let extra: usize =
            fitted.iter().zip(&shape).filter(|axis| axis.0.is_none()).map(|axis| axis.1).product();
        if extra * self.points(scope) > self.options.points {
            return None;
        }
        let (mut subscripts, mut summed) = (Vec::new(), Vec::new());
        for (fit, length) in fitted.into_iter().zip(shape) {
            let index = fit.unwrap_or_else(|| self.new_index(length));
            summed.extend(fit.is_none().then_some(index));
            subscripts.push(self.anchor(index).0);
        }
        let tensor = &self.assigned[position];
        let entry = Written::same(subscripted(&tensor.name, &subscripts), tensor.class);
        Some(self.summed(entry, &summed))
    }

    /// The sum of `term`, which subscripts a factor with each of the indices.
    fn summed(&self, term: Written, indices: &[IndexId]) -> Written {
        if indices.is_empty() {
            return term;
        }
        let joint = format!("sum[{}]($0)", self.binders(indices));
        let nested =
            indices.iter().fold("$0".to_owned(), |body, &id| format!("sum[{}]({body})", self.binders(&[id])));
        let sum = Written::fill(term.class.max(Class::Integer), [&joint, &nested], &[&term]);
        Written { at_top: Some(term.text), ..sum }
    }

    pub fn contraction(&mut self, scope: &[IndexId], dice: &mut Dice) -> Written {
        let mut inner = scope.to_vec();
        let count = dice.pick(&[0, 1, 1, 1, 2, 2, 3]);
        let mut summed = self.extend(&mut inner, count, dice);
        let factors: Vec<Written> =
            (0..dice.pick(&[2, 2, 2, 3, 3, 4, 5])).map(|_| self.read(&inner, dice)).collect();
        summed.retain(|&index| self.indices[index].is_anchored);
        self.summed(commuted(&factors, " * ", dice), &summed)
    }

    pub fn stored(&mut self, scope: &[IndexId], dice: &mut Dice) -> Written {
        self.plain_input(&some_of(scope, dice), dice).wrapped(Class::Bool, "stored($0)")
    }

    pub fn window(&mut self, scope: &[IndexId], dice: &mut Dice) -> Written {
        let mut axes = Vec::new();
        for index in some_of(scope, dice).into_iter().take(3) {
            let other = &self.indices[dice.pick(scope)];
            let (other, reach) = (other.name.clone(), other.extent);
            let (name, extent) = (self.indices[index].name.clone(), self.indices[index].extent);
            match dice.below(7) {
                0 => axes.push((format!("{name}+1"), extent + 1 + dice.below(2))),
                1 => axes.push((format!("2*{name}"), 2 * extent)),
                2 => axes.push((format!("{name}+{other}"), (extent + reach).saturating_sub(1))),
                3 => axes.push((format!("size({name})-1-{name}"), extent)),
                4 => axes.push((dice.below(2).to_string(), extent.max(2))),
                5 if axes.is_empty() => axes.extend([self.anchor(index), self.anchor(index)]),
                _ => axes.push(self.anchor(index)),
            }
            if axes.iter().map(|axis| axis.1).product::<usize>() > self.options.points / 8 {
                break;
            }
        }
        if axes.is_empty() {
            axes.push(("1".to_owned(), 3));
        }
        self.read_input(axes, dice)
    }

    pub fn pad(&mut self, scope: &[IndexId], dice: &mut Dice) -> Written {
        let indices = some_of(scope, dice);
        let Some((&shifted, others)) = indices.split_first() else { return self.read(scope, dice) };
        let (name, extent) = (self.indices[shifted].name.clone(), self.indices[shifted].extent);
        let subscript = match dice.below(4) {
            0 => format!("{name}+1"),
            1 => format!("2*{name}-1"),
            2 => format!("{name}-{}", self.indices[dice.pick(scope)].name),
            _ => format!("{name}-1"),
        };
        // The oracle walks the whole padded axis at every point.
        let length = extent.min(8 * self.options.points / self.points(scope));
        let inside = self.new_index(length);
        let inside = self.indices[inside].name.clone();
        let axis = |&index: &IndexId| (self.indices[index].name.clone(), self.indices[index].extent);
        let axes = others.iter().map(axis).chain([("$".to_owned(), length)]).collect();
        let entry = self.read_input(axes, dice);
        let sum = if entry.class == Class::Bool { "any" } else { "sum" };
        let respelled =
            format!("{sum}[{inside}](select({inside} == {subscript}, {}))", entry.text.replace('$', &inside));
        Written { text: format!("pad({})", entry.text.replace('$', &subscript)), respelled, ..entry }
    }
}
