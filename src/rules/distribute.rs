//! The distributive law, both ways, where it costs no accuracy.

use itertools::Itertools;

use super::polynomial::{MIN_GROWTH, Monomial};
use super::term::{Axes, Form, Head, Operand};
use super::{Action, Phase, Rewriter, Rule};
use crate::backend::Hazard;
use crate::element::Scalar;

pub const RULES: &[Rule] = &[
    Rule {
        name: "distribute-product",
        group: "distribute",
        identity: "sum[j]((a + b) * x) = sum[j](a * x) + sum[j](b * x)",
        conditions: "the sum is far larger than its addends' factors; they are integers, or all but one are products that are \
                     rounded for each element already, so that no new cancellation comes in",
        example: "y[i] = sum[j]((A[i,j] + u[i] * v[j]) * x[j])",
        regroups: true,
        action: Action::Rewrite(Phase::Algebra, distribute),
    },
    Rule {
        name: "factor-out-of-sum",
        group: "distribute",
        identity: "sum[j](a * x) + sum[j](a * y) = sum[j](a * (x + y))",
        conditions: "multiplication distributes over addition",
        example: "y[i] = A[i,j] * u[j] + A[i,j] * v[j]",
        regroups: true,
        action: Action::Rewrite(Phase::Algebra, factor),
    },
];

/// How many products deep the size of an addend is followed.
const DEEPEST_FACTOR: usize = 4;

/// The factors of a contraction that are sums, by position.
pub fn sums_in(rewriter: &mut Rewriter, form: &Form) -> Vec<(usize, Form)> {
    let factors = form
        .operands
        .iter()
        .enumerate()
        .filter(|(_, operand)| form.head == Head::CONTRACTION && !operand.inverted);
    factors
        .filter_map(|(position, operand)| {
            Some((position, rewriter.form(operand, |head| *head == Head::SUM)?))
        })
        .collect()
}

/// The entries of an operand, or of its largest factor if that is smaller, and whether the factors are contracted.
fn factored_size(rewriter: &mut Rewriter, operand: &Operand, depth: usize) -> (f64, bool) {
    let own = rewriter.facts(operand).entries();
    rewriter.form(operand, Head::is_product).filter(|_| depth > 0).map_or((own, false), |product| {
        let largest = product
            .operands
            .iter()
            .map(|factor| factored_size(rewriter, factor, depth - 1).0)
            .fold(1.0, f64::max);
        (own.min(largest), !product.folded.is_empty())
    })
}

/// Whether a sum is far larger than what it is made of. Multiplying out any other would only turn
/// an iteration such as `x + A·x` into an ill-conditioned polynomial.
fn has_structure(rewriter: &mut Rewriter, whole: &Operand, sum: &Form) -> bool {
    // As a factor, only a fill of zero saves any work.
    let facts = rewriter.facts(whole);
    let entries = if facts.fill().is_some_and(Scalar::is_zero) { facts.entries() } else { facts.volume() };
    let sizes: Vec<(f64, bool)> =
        sum.operands.iter().map(|addend| factored_size(rewriter, addend, DEEPEST_FACTOR)).collect();
    let is_low_rank =
        |&(size, is_contracted): &(f64, bool)| is_contracted && size * MIN_GROWTH * MIN_GROWTH <= entries;
    sizes.iter().all(|&(size, _)| size * MIN_GROWTH <= entries) || sizes.iter().any(is_low_rank)
}

/// Whether distributing adds no error beyond what rounding the addends has brought in.
pub fn is_benign(rewriter: &mut Rewriter, form: &Form, sums: &[(usize, Form)]) -> bool {
    if !rewriter.dtype(form).is_inexact() {
        return true;
    }
    let ([(position, sum)], false) =
        (sums, rewriter.graph.egraph.analysis.hazards.contains(Hazard::Infinity))
    else {
        return false;
    };
    let has_one_sign =
        sum.operands.iter().all(|addend| !addend.inverted && rewriter.facts(addend).nonnegative);
    let is_exact = |addend: &&Operand| {
        let product = rewriter.form(addend, Head::is_product);
        let monomial = Monomial {
            leaves: product.map_or(Vec::new(), |product| product.operands),
            ..Monomial::default()
        };
        !monomial.is_rounded(rewriter, &form.operands[*position].axes)
    };
    has_one_sign || sum.operands.iter().filter(is_exact).count() < 2
}

fn distribute(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    let sums = sums_in(rewriter, form);
    let Some(first) =
        sums.iter().position(|(position, sum)| has_structure(rewriter, &form.operands[*position], sum))
    else {
        return Vec::new();
    };
    if !is_benign(rewriter, form, &sums) {
        return Vec::new();
    }
    let (position, sum) = &sums[first];
    let products = sum.operands.iter().map(|addend| {
        let mut leaves = form.operands.clone();
        leaves[*position] = addend.with_inversion(false);
        let monomial = Monomial { is_negative: addend.inverted, leaves, ..Monomial::default() };
        monomial.contract(rewriter, &form.folded, &[], |_, leaf| leaf.clone())
    });
    vec![Form::new(Head::SUM, products)]
}

/// What is left of `product` without a factor equal to `common`, whose folded labels are `shared`.
fn cofactor(rewriter: &mut Rewriter, product: &Form, common: &Operand, shared: &[usize]) -> Option<Operand> {
    let (position, mut renaming) = product.operands.iter().enumerate().find_map(|(position, factor)| {
        if rewriter.graph.find(factor.class) != rewriter.graph.find(common.class)
            || factor.inverted != common.inverted
        {
            return None;
        }
        let renaming: Vec<(usize, usize)> =
            factor.axes.iter().copied().zip(common.axes.iter().copied()).unique().collect();
        let is_legal = |&(from, to): &(usize, usize)| {
            if shared.contains(&to) { product.folded.contains(&from) } else { from == to }
        };
        let is_one_to_one = renaming.iter().map(|pair| pair.0).all_unique()
            && renaming.iter().map(|pair| pair.1).all_unique();
        (renaming.iter().all(is_legal) && is_one_to_one).then_some((position, renaming))
    })?;
    let own = |label: &usize| renaming.iter().all(|pair| pair.0 != *label);
    // The product's other folded labels get fresh ones, as it may be using a shared one for something else.
    let private: Axes = product.folded.iter().copied().filter(own).collect();
    let fresh: Axes = private.iter().map(|&label| rewriter.fresh(rewriter.extents[label])).collect();
    renaming.extend(private.into_iter().zip(fresh.iter().copied()));
    let rename = |label: usize| renaming.iter().find(|pair| pair.0 == label).map_or(label, |pair| pair.1);
    let mut rest = product.operands.clone();
    rest.remove(position);
    rest.iter_mut().flat_map(|factor| &mut factor.axes).for_each(|label| *label = rename(*label));
    if rest.is_empty() {
        rest.push(rewriter.literal(Scalar::one(rewriter.dtype(product))));
    }
    // A reciprocal on its own can overflow.
    rest.iter().any(|factor| !factor.inverted).then(|| rewriter.add(Form::contraction(&fresh, rest)))
}

fn factor(rewriter: &mut Rewriter, form: &Form) -> Vec<Form> {
    // Factoring what was just multiplied out would go round in circles.
    if form.head != Head::SUM
        || form.operands.iter().all(|addend| rewriter.graph.is_multiplied_out(addend.class))
    {
        return Vec::new();
    }
    let products: Vec<Option<Form>> =
        form.operands.iter().map(|addend| rewriter.form(addend, Head::is_product)).collect();
    let mut factored = Vec::new();
    for (first, product) in
        products.iter().enumerate().filter_map(|(first, product)| Some((first, product.as_ref()?)))
    {
        for common in product.operands.iter().filter(|factor| !factor.axes.is_empty()) {
            let class = rewriter.graph.find(common.class);
            let has_class = |other: &Option<Form>| {
                other
                    .iter()
                    .flat_map(|other| &other.operands)
                    .any(|factor| rewriter.graph.find(factor.class) == class)
            };
            if products[..first].iter().any(has_class) || !products[first + 1..].iter().any(has_class) {
                continue;
            }
            let shared: Axes =
                common.axes.iter().copied().filter(|label| product.folded.contains(label)).unique().collect();
            let (mut inside, mut outside) = (Vec::new(), Vec::new());
            for (addend, other) in form.operands.iter().zip(&products) {
                match other.as_ref().and_then(|other| cofactor(rewriter, other, common, &shared)) {
                    Some(rest) => inside.push(rest.with_inversion(addend.inverted)),
                    None => outside.push(addend.clone()),
                }
            }
            if inside.len() > 1 {
                let sum = rewriter.add(Form::new(Head::SUM, inside));
                // `x - x` is NaN wherever `x` is not finite, which a literal zero would hide.
                if rewriter.dtype(form).is_inexact()
                    && rewriter.facts(&sum).literal().is_some_and(Scalar::is_zero)
                {
                    continue;
                }
                let product = Form::contraction(&shared, [common.clone(), sum]);
                factored.push(if outside.is_empty() {
                    product
                } else {
                    Form::new(Head::SUM, outside.into_iter().chain([rewriter.add(product)]))
                });
            }
        }
    }
    factored
}
