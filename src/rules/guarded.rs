//! Builds an expansion together with the terms that check it at run time, and that repair it in a fallback.
//!
//! The rounding error of an expansion is proportional to its *magnitude*: the sum of the absolute values of its
//! terms. That of the written form is proportional to its own magnitude, for which there are cheap lower bounds. An
//! element *fails* if the first error can be more than [`MAX_LOSS`] times the second.
//!
//! | Hazards to avoid | The expansion |
//! |---|---|
//! | None | Is in double precision, and its guard rejects any failed element |
//! | [`Hazard::Cancellation`] | Recomputes failed elements as written, and its guard limits their number |
//! | [`Hazard::Precision`] | Is in quadruple precision, and its guard rejects any failed element |
//! | [`Hazard::TotalCancellation`] | Also recomputes the elements that fail even so |
//! | [`Hazard::Infinity`] | Leaves out the terms with an infinite factor, and adds those as written |

use itertools::Itertools;

use super::Rewriter;
use super::analysis::density;
use super::polynomial::Monomial;
use super::rewriter::Visit;
use super::term::{Axes, Form, Head, Operand, Rarity};
use crate::backend::{Check, Guard, Hazard};
use crate::element::{DType, Op, Reduction, Scalar};

/// The largest factor by which an expansion's error bound may exceed the written form's.
const MAX_LOSS: f64 = 256.0;
/// The share of a magnitude that covers the rounding errors in computing it.
const MAGNITUDE_TOLERANCE: f64 = 1.0 / (1u64 << 30) as f64;
/// Recomputing failed elements may visit this many times the entries of the largest leaf or of the result.
const RECOMPUTATION_BUDGET: f64 = 16.0;
/// The fewest elements visited that count as large work.
const LARGE_WORK: f64 = 1e6;
/// A contraction that visits more than this share of its elements is dense.
pub const MIN_DENSE_SHARE: f64 = 0.1;

/// Whether no sparse factor has already reduced the elements that `form` visits.
pub fn is_dense(rewriter: &Rewriter, form: &Form) -> bool {
    let threshold = if rewriter.graph.egraph.analysis.forces_expansions { 0.999 } else { MIN_DENSE_SHARE };
    density(&rewriter.combined(form)) > threshold
}

/// Whether `form` is a dense contraction with enough work to be worth an expansion.
pub fn may_expand(rewriter: &mut Rewriter, form: &Form) -> bool {
    let is_rare = |rewriter: &mut Rewriter, factor: &Operand| {
        rewriter
            .as_mask(factor)
            .is_some_and(|mask| !rewriter.forms(&mask, |head| matches!(head, Head::Rare(_))).is_empty())
    };
    form.head == Head::CONTRACTION
        && form.operands.iter().any(|operand| operand.axes.len() > 1)
        && is_dense(rewriter, form)
        && (rewriter.visits(form) >= LARGE_WORK || rewriter.graph.egraph.analysis.forces_expansions)
        && !form.operands.iter().any(|factor| is_rare(rewriter, factor))
}

/// A contraction, and the monomials that replace its body.
pub struct Expansion<'f> {
    pub written: &'f Form,
    pub monomials: Vec<Monomial>,
    /// Set if `monomials` equal the body only outside the one [`Background::stored`], which is then corrected.
    pub corrects_stored: bool,
    /// Terms whose magnitudes, times `magnitude_factor`, bound that of the whole expansion.
    pub dominant: Vec<Dominant>,
    pub magnitude_factor: f64,
    /// How many sums the written form multiplies.
    pub degree: usize,
    pub background: Option<Background>,
    /// If the body is a square times some other leaves, those leaves.
    pub weights_of_square: Option<Vec<Operand>>,
}

/// A part of an expansion's magnitude.
pub struct Dominant {
    pub monomial: Monomial,
    /// Whether the absolute value is taken of its sum, and not of each leaf.
    pub keeps_signs: bool,
    /// Whether the written form rounds each of its addends.
    pub is_rounded: bool,
}

/// What the body of a contraction is wherever its sparse operands have no entry.
pub struct Background {
    /// Where some sparse operand has an entry. There is a condition for each set of labels, since their union would be dense.
    pub stored: Vec<Operand>,
    pub monomials: Vec<Monomial>,
}

/// The term that equals `expansion.written`.
pub fn build_guarded(rewriter: &mut Rewriter, expansion: &Expansion) -> Form {
    let (dtype, hazards) = (rewriter.dtype(expansion.written), rewriter.graph.egraph.analysis.hazards);
    let wide =
        if hazards.contains(Hazard::Precision) && dtype.is_float() { DType::F128 } else { dtype.widest() };
    let skips_infinities = hazards.contains(Hazard::Infinity) && dtype.is_inexact();
    let mut builder = Builder { rewriter, expansion, dtype, wide, skips_infinities };
    let sum = builder.add_terms();
    let mut value = builder.cast(&sum, dtype);
    if dtype.is_inexact() {
        let failed = builder.find_failures(&sum);
        value = builder.clamp_square(value);
        value = builder.repair(value, failed);
    }
    if skips_infinities {
        value = builder.add_infinite_terms(value);
    }
    Form::new(Head::Expanded, [value])
}

struct Builder<'b, 'g> {
    rewriter: &'b mut Rewriter<'g>,
    expansion: &'b Expansion<'b>,
    /// The type of the written form, and that of the expansion.
    dtype: DType,
    wide: DType,
    skips_infinities: bool,
}

/// Where `leaf` makes a product infinite.
fn is_infinite(rewriter: &mut Rewriter, leaf: &Operand) -> Operand {
    let magnitude = rewriter.apply(Op::Abs, [leaf.clone()]);
    let extreme =
        Scalar::float(rewriter.facts(&magnitude).dtype, if leaf.inverted { 0.0 } else { f64::INFINITY });
    let extreme = rewriter.literal(extreme);
    rewriter.apply(Op::Eq, [magnitude, extreme])
}

/// `leaf` in `dtype`. With `skips_infinities`, it is 1 wherever it would make a product infinite.
fn convert_leaf(rewriter: &mut Rewriter, leaf: &Operand, dtype: DType, skips_infinities: bool) -> Operand {
    if let Some(condition) = rewriter.as_mask(leaf) {
        return rewriter.mask(&condition, dtype);
    }
    let mut value = leaf.clone();
    if skips_infinities {
        let (infinite, one) =
            (is_infinite(rewriter, leaf), rewriter.literal(Scalar::one(rewriter.facts(leaf).dtype)));
        value = rewriter.apply(Op::Where, [infinite, one, value]);
    }
    rewriter.apply(Op::Cast(dtype), [value])
}

impl Builder<'_, '_> {
    fn cast(&mut self, operand: &Operand, dtype: DType) -> Operand {
        self.rewriter.apply(Op::Cast(dtype), [operand.clone()])
    }

    fn number(&mut self, dtype: DType, value: f64) -> Operand {
        self.rewriter.literal(Scalar::float(dtype, value))
    }

    fn join(&mut self, combine: Op, operands: impl IntoIterator<Item = Operand>) -> Operand {
        self.rewriter.add(Form::join(combine, None, &[], operands))
    }

    fn scale(&mut self, operand: Operand, factor: f64) -> Operand {
        let factor = self.number(self.rewriter.facts(&operand).dtype, factor);
        self.join(Op::Mul, [factor, operand])
    }

    /// The written contraction with the further factors `masks`.
    fn restrict_written(&mut self, masks: &[&Operand]) -> Operand {
        let written = self.expansion.written;
        let masks = masks.iter().map(|condition| self.rewriter.mask(condition, self.dtype)).collect_vec();
        self.rewriter
            .add(Form::contraction(&written.folded, masks.into_iter().chain(written.operands.clone())))
    }

    /// The expansion itself, in the wide type.
    fn add_terms(&mut self) -> Operand {
        let (Expansion { written, monomials, .. }, wide, skips) =
            (self.expansion, self.wide, self.skips_infinities);
        let convert = |rewriter: &mut Rewriter, leaf: &Operand| convert_leaf(rewriter, leaf, wide, skips);
        let mut terms = monomials
            .iter()
            .map(|monomial| monomial.contract(self.rewriter, &written.folded, &[], convert))
            .collect_vec();
        if let Some(background) =
            self.expansion.background.as_ref().filter(|_| self.expansion.corrects_stored)
        {
            let body = self.join(Op::Mul, written.operands.clone());
            let mut difference = self.cast(&body, wide);
            for monomial in monomials {
                // An operation, unlike a sum, is not distributed again.
                let term = monomial.contract(self.rewriter, &[], &[], convert);
                difference =
                    self.rewriter.apply(if term.inverted { Op::Add } else { Op::Sub }, [difference, term]);
            }
            let mask = self.rewriter.mask(&background.stored[0], wide);
            terms.push(self.rewriter.add(Form::contraction(&written.folded, [mask, difference])));
        }
        self.join(Op::Add, terms)
    }

    /// The magnitude of the terms of `monomial` for which each of `conditions` holds.
    fn magnitude(&mut self, monomial: &Monomial, keeps_signs: bool, conditions: &[Operand]) -> Operand {
        let (wide, skips) = (self.dtype.widest(), self.skips_infinities);
        let masks =
            conditions.iter().map(|condition| self.rewriter.mask(condition, wide.real())).collect_vec();
        let convert = |rewriter: &mut Rewriter, leaf: &Operand| {
            let copies = monomial.leaves.iter().filter(|other| rewriter.same(other, leaf)).count();
            let value = convert_leaf(rewriter, leaf, wide, skips);
            // Keeping a square as it is lets the expansion share the term.
            let is_nonnegative = wide.is_float() && (copies % 2 == 0 || rewriter.facts(&value).nonnegative);
            if keeps_signs || is_nonnegative { value } else { rewriter.apply(Op::Abs, [value]) }
        };
        let sum = monomial.contract(self.rewriter, &self.expansion.written.folded, &masks, convert);
        if keeps_signs { self.rewriter.apply(Op::Abs, [sum]) } else { sum.with_inversion(false) }
    }

    /// The magnitude of the dominant terms that `filter` accepts, if there are any.
    fn dominant_magnitude(&mut self, filter: fn(&&Dominant) -> bool) -> Option<Operand> {
        let terms = self.expansion.dominant.iter().filter(filter);
        let terms = terms.map(|term| self.magnitude(&term.monomial, term.keeps_signs, &[])).collect_vec();
        (!terms.is_empty()).then(|| self.join(Op::Add, terms))
    }

    /// Where `sum`, the expansion, may have lost too many digits.
    fn find_failures(&mut self, sum: &Operand) -> Operand {
        let expansion = self.expansion;
        let roundoff = |dtype: DType| {
            0.5f64.powi(match dtype.real() {
                DType::F32 => 24,
                DType::F64 => 53,
                _ => 113,
            })
        };
        // `F128` stands in for `F64` in a plan that avoids overflow, so it promises no more.
        let written_roundoff = roundoff(self.dtype).max(roundoff(DType::F64));
        // A wider type has digits to spare, which are kept against the errors of long sums.
        let gain = roundoff(self.wide) / written_roundoff;
        let has_spare_digits = gain < 1.0 && !self.has_transcendental_leaf();
        let share = if has_spare_digits { gain / 2.0 } else { expansion.magnitude_factor / MAX_LOSS };
        let magnitude = self.dominant_magnitude(|_| true).expect("some term is dominant");
        let required = self.scale(magnitude, share);

        // Each of the following is a lower bound on the magnitude of the written form.
        let result = self.cast(sum, self.dtype.widest());
        let result = self.rewriter.apply(Op::Abs, [result]);
        let mut failed = self.rewriter.apply(Op::Lt, [result, required.clone()]);
        let floor = written_roundoff.powi(expansion.degree as i32 - 1);
        if let Some(rounded) =
            (floor >= share).then(|| self.dominant_magnitude(|term| term.is_rounded)).flatten()
        {
            let rounded = self.scale(rounded, floor);
            let is_too_small = self.rewriter.apply(Op::Lt, [rounded, required.clone()]);
            failed = self.join(Op::And, [failed, is_too_small]);
        }
        // Nothing cancels where the sparse operands are absent. For a square, the result has said as much.
        if let Some(background) =
            expansion.background.as_ref().filter(|_| expansion.weights_of_square.is_none())
        {
            // This bound takes a pass over the stored entries, so it is computed only where the others failed.
            let mut suspects = None;
            if !failed.axes.is_empty() {
                failed = self.rewriter.add(Form::new(Head::Rare(Rarity::Occasional), [failed]));
                suspects = Some(failed.clone());
            }
            let (mut all, mut stored) = (Vec::new(), Vec::new());
            for monomial in &background.monomials {
                all.push(self.magnitude(monomial, false, &[]));
                for pattern in &background.stored {
                    let conditions = [pattern].into_iter().chain(&suspects).cloned().collect_vec();
                    stored.push(self.magnitude(monomial, false, &conditions));
                }
            }
            let (all, stored) = (self.join(Op::Add, all), self.join(Op::Add, stored));
            let all = self.scale(all, 1.0 - MAGNITUDE_TOLERANCE);
            let absent = self.rewriter.apply(Op::Sub, [all, stored]);
            let is_too_small = self.rewriter.apply(Op::Lt, [absent, required]);
            failed = self.join(Op::And, [failed, is_too_small]);
        }
        failed
    }

    /// `value`, but not below zero if it is a sum of squares whose rounding errors may exceed it.
    fn clamp_square(&mut self, value: Operand) -> Operand {
        let Some(weights) = self
            .expansion
            .weights_of_square
            .as_ref()
            .filter(|_| self.expansion.dominant.iter().any(|term| term.is_rounded))
        else {
            return value;
        };
        let zero = self.number(self.dtype, 0.0);
        let mut clamped = self.rewriter.apply(Op::Max, [value.clone(), zero.clone()]);
        for weight in weights {
            let is_negative = self.rewriter.apply(Op::Lt, [weight.clone(), zero.clone()]);
            let labels = weight.axes.iter().copied().unique().collect_vec();
            let has_negative = self.rewriter.add(Form::fold(Reduction::Any, &labels, is_negative));
            clamped = self.rewriter.apply(Op::Where, [has_negative, value.clone(), clamped]);
        }
        clamped
    }

    /// Whether some leaf can differ by a rounding between two terms, which no wider type repairs.
    ///
    /// Vector and scalar loops have different implementations of the transcendental functions.
    fn has_transcendental_leaf(&mut self) -> bool {
        let is_transcendental = |head: &Head| matches!(head, Head::Apply(op) if op.is_transcendental());
        let mut is_found = false;
        for leaf in self.expansion.monomials.iter().flat_map(|monomial| &monomial.leaves) {
            self.rewriter.substitute(leaf, &mut |rewriter, part| {
                is_found |= !rewriter.forms(part, is_transcendental).is_empty();
                if is_found { Visit::Keep } else { Visit::Enter }
            });
        }
        is_found
    }

    /// `condition` as a sparse tensor that can drive the loops of the written form.
    fn add_rare(&mut self, condition: Operand, guard: Option<Guard>) -> Operand {
        let own =
            if condition.axes.is_empty() { self.expansion.written.folded[..1].into() } else { Axes::new() };
        self.rewriter.add(Form { own, ..Form::new(Head::Rare(Rarity::Exceptional(guard)), [condition]) })
    }

    /// How many failed elements are quicker to recompute than the whole expansion in quadruple precision.
    fn recomputation_limit(&self, failed: &Operand) -> usize {
        let (rewriter, written) = (&*self.rewriter, self.expansion.written);
        let leaves = self.expansion.monomials.iter().flat_map(|monomial| &monomial.leaves);
        let stored = self.expansion.background.iter().flat_map(|background| &background.stored);
        let elements = rewriter.volume(failed.axes.clone());
        let size = leaves.chain(stored).map(|leaf| rewriter.facts(leaf).entries()).fold(elements, f64::max);
        (RECOMPUTATION_BUDGET * size * elements / rewriter.visits(written)) as usize
    }

    /// `value` under a guard against `failed` elements, or with those elements recomputed.
    fn repair(&mut self, mut value: Operand, mut failed: Operand) -> Operand {
        let hazards = self.rewriter.graph.egraph.analysis.hazards;
        let limit = if failed.axes.is_empty() { 0 } else { self.recomputation_limit(&failed) };
        // The hazard that too many failures indicate, and how many are allowed.
        let (hazard, limit) = if hazards.contains(Hazard::Precision) {
            (value, failed) = self.skip_zero_background(value, failed);
            (Hazard::TotalCancellation, 0)
        } else if hazards.contains(Hazard::Cancellation) || limit == 0 {
            (Hazard::Precision, limit)
        } else {
            (Hazard::Cancellation, 0)
        };
        let guard = (!hazards.contains(hazard)).then_some(Guard { check: Check::MaxTrue(limit), hazard });
        if guard.is_some() && limit == 0 {
            let any_failed = self.rewriter.add(Form::fold(Reduction::Any, &failed.axes.clone(), failed));
            // Reading the guard's result is what puts its step in the plan. The value for a failure is never used.
            let any_failed =
                self.rewriter.add(Form::new(Head::Rare(Rarity::Exceptional(guard)), [any_failed]));
            let unused = self.number(self.dtype, 1.0);
            return self.rewriter.apply(Op::Where, [any_failed, unused, value]);
        }
        let rare = self.add_rare(failed.clone(), guard);
        let recomputed = self.restrict_written(&[&rare]);
        self.rewriter
            .apply(Op::Where, [if failed.axes.is_empty() { failed } else { rare }, recomputed, value])
    }

    /// Settles the elements whose background is exactly zero wherever it applies, such as the distance between
    /// two equal rows. No precision suffices for them, and the stored entries alone give their value.
    fn skip_zero_background(&mut self, value: Operand, failed: Operand) -> (Operand, Operand) {
        let background = self.expansion.background.as_ref();
        let Some(([stored], monomials)) =
            background.map(|background| (&background.stored[..], &background.monomials))
        else {
            return (value, failed);
        };
        let count_nonzero = |rewriter: &mut Rewriter, leaf: &Operand| {
            let is_nonzero = rewriter.is_stored(leaf, Scalar::zero(rewriter.facts(leaf).dtype));
            rewriter.mask(&is_nonzero, DType::I64)
        };
        let mask = self.rewriter.mask(stored, DType::I64);
        let [all, at_stored] = [&[][..], &[mask]].map(|mask| {
            let counts = monomials.iter().map(|monomial| {
                let leaves = monomial.leaves.iter().filter(|leaf| !leaf.inverted).cloned().collect_vec();
                let numerator = Monomial { is_negative: false, leaves, folded: monomial.folded.clone() };
                numerator.contract(self.rewriter, &self.expansion.written.folded, mask, count_nonzero)
            });
            let counts = counts.collect_vec();
            self.join(Op::Add, counts)
        });
        let (is_zero, is_nonzero) = (
            self.rewriter.apply(Op::Eq, [all.clone(), at_stored.clone()]),
            self.rewriter.apply(Op::Ne, [all, at_stored]),
        );
        let (stored_part, is_settled) =
            (self.restrict_written(&[stored]), self.join(Op::And, [failed.clone(), is_zero]));
        (
            self.rewriter.apply(Op::Where, [is_settled, stored_part, value]),
            self.join(Op::And, [failed, is_nonzero]),
        )
    }

    /// Adds to `value` the terms that have an infinite factor, computed as written.
    ///
    /// Each is infinite, NaN, or zero by another factor. So it does not matter that `value` has a finite stand-in
    /// for it, nor that it is added once for each such factor.
    fn add_infinite_terms(&mut self, value: Operand) -> Operand {
        let expansion = self.expansion;
        let mut conditions: Vec<Operand> = Vec::new();
        for monomial in &expansion.monomials {
            for leaf in &monomial.leaves {
                let infinite = is_infinite(self.rewriter, leaf);
                let own =
                    monomial.folded.iter().copied().filter(|label| leaf.axes.contains(label)).collect_vec();
                if self.rewriter.as_mask(leaf).is_none()
                    && !self.rewriter.facts(&infinite).literal().is_some_and(Scalar::is_zero)
                {
                    conditions.push(self.rewriter.add(Form::fold(Reduction::Any, &own, infinite)));
                }
            }
        }
        // The correction at the stored entries has the written terms already.
        let stored = expansion
            .background
            .as_ref()
            .filter(|_| expansion.corrects_stored)
            .map(|background| background.stored[0].clone());
        let absent = stored.map(|stored| self.rewriter.apply(Op::Not, [stored]));
        conditions.into_iter().unique().fold(value, |sum, condition| {
            let rare = self.add_rare(condition, None);
            let terms = self.restrict_written(&[&rare].into_iter().chain(&absent).collect_vec());
            self.rewriter.apply(Op::Add, [sum, terms])
        })
    }
}
