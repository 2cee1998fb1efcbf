//! The derivative of each reduction. All but `sum` need helper statements.

use super::Backward;
use super::build::{call, expr, float, integer, masked, read, reduce, size, statement, then};
use super::flow::Flow;
use super::forward::Forward;
use crate::element::{Op, Reduction};
use crate::lang::syntax::{Binder, Expr, Kind, Literal};

/// One reduction in a forward statement.
struct Site<'a> {
    forward: &'a Forward<'a>,
    outer: Vec<String>,
    bound: Vec<String>,
}

impl Site<'_> {
    fn reduce(&self, reduction: Reduction, body: Expr) -> Expr {
        reduce(reduction, self.forward.bind_all(&self.bound, &body), body)
    }
}

impl Backward<'_> {
    /// The part of `body` that the cotangent goes on to, and what it has become.
    pub(super) fn through_reduction<'e>(
        &mut self,
        forward: &Forward,
        reduction: Reduction,
        binders: &[Binder],
        body: &'e Expr,
        flow: Flow,
    ) -> (&'e Expr, Flow) {
        let flow = flow.within(binders);
        if reduction == Reduction::Sum {
            return (body, flow);
        }
        let bound: Vec<String> = binders.iter().map(|binder| binder.index.text.clone()).collect();
        let free = body.free_indices().into_iter().map(|index| index.text.clone());
        let site = Site { forward, outer: free.filter(|index| !bound.contains(index)).collect(), bound };
        // Naming the terms makes the comparisons below see the very values that were reduced.
        let terms = match body.kind {
            Kind::Read(_) => body.clone(),
            _ => {
                self.helper(forward, "terms", &[&site.outer[..], &site.bound].concat(), None, body.clone()).1
            }
        };
        if reduction == Reduction::Prod {
            return (body, self.through_prod(&site, &terms, flow));
        }
        let extreme = site.reduce(reduction, terms.clone());
        let (extreme_name, extreme) = self.helper(forward, reduction.name(), &site.outer, None, extreme);
        let is_tied = call(Op::Eq, [terms.clone(), extreme.clone()]);
        let (body, flow, count) = match candidates(reduction, body) {
            Some((mask, inner)) => {
                let count = site.reduce(Reduction::Sum, masked(vec![mask.clone()], is_tied.clone()));
                (inner, flow.only_where(mask.clone()), count)
            }
            None if self.request.sparse.is_empty() => {
                (body, flow, site.reduce(Reduction::Sum, is_tied.clone()))
            }
            None => (body, flow, count_sparsely(&site, &terms, &extreme, &is_tied)),
        };
        let share = then(integer(1), Op::Div, count);
        let (_, share) = self.helper(forward, "share", &site.outer, Some(&extreme_name), share);
        (body, flow.only_where(is_tied).times(share))
    }

    /// A factor's derivative is the product of the others.
    ///
    /// The zeros among the others contribute 0, but not a zero derivative. So the product of up to two of them is
    /// written out from their power sums, which makes second and third derivatives exact.
    fn through_prod(&mut self, site: &Site, terms: &Expr, flow: Flow) -> Flow {
        let is_zero = call(Op::Eq, [terms.clone(), integer(0)]);
        let unless_zero = call(Op::Where, [is_zero.clone(), integer(1), terms.clone()]);
        let square = |base: Expr| call(Op::Pow, [base, integer(2)]);
        let product = site.reduce(Reduction::Prod, unless_zero.clone());
        let (_, product) = self.helper(site.forward, "product", &site.outer, None, product);
        let mut sum_others = |role: &str, addend: Expr| {
            let total = site.reduce(Reduction::Sum, addend.clone());
            then(self.helper(site.forward, role, &site.outer, None, total).1, Op::Sub, addend)
        };
        let zero_count = sum_others("zeros", is_zero.clone());
        let zero_sum = sum_others("zero_sum", masked(vec![is_zero.clone()], terms.clone()));
        let zero_squares = sum_others("zero_squares", masked(vec![is_zero], square(terms.clone())));

        let count_is = |op, count| call(op, [zero_count.clone(), integer(count)]);
        let pair = then(then(square(zero_sum.clone()), Op::Sub, zero_squares), Op::Div, integer(2));
        let one_or_two = call(Op::Where, [count_is(Op::Eq, 1), zero_sum, pair]);
        let zero_product = call(Op::Where, [count_is(Op::Eq, 0), integer(1), one_or_two]);
        // An infinite `product` times a zero would turn a first derivative of 0 into NaN.
        let is_finite = call(Op::Lt, [call(Op::Abs, [product.clone()]), float(f64::INFINITY)]);
        let is_needed = call(Op::Le, [zero_count.clone(), masked(vec![is_finite], integer(2))]);
        let others =
            masked(vec![is_needed], then(then(product, Op::Div, unless_zero), Op::Mul, zero_product));
        let indices = [&site.outer[..], &site.bound].concat();
        flow.times(self.helper(site.forward, "others", &indices, None, others).1)
    }

    /// Writes a statement, and gives its name and a read of it.
    pub(super) fn helper(
        &mut self,
        forward: &Forward,
        role: &str,
        indices: &[String],
        like: Option<&str>,
        value: Expr,
    ) -> (String, Expr) {
        let name = self.fresh_tensor(&format!("{}_{role}", forward.name()));
        self.operands += value.walk().count();
        self.statements.push(statement(&name, forward.bind_all(indices, &value), like, value));
        let entry = read(&name, indices);
        (name, entry)
    }
}

/// The mask and value of `where(mask, value, -inf)` under `max`, or with `inf` under `min`.
fn candidates(reduction: Reduction, body: &Expr) -> Option<(&Expr, &Expr)> {
    let Kind::Apply(Op::Where, operands) = &body.kind else { return None };
    let unsigned = match (reduction, &operands[2].kind) {
        (Reduction::Max, Kind::Apply(Op::Neg, negated)) => &negated[0].kind,
        (Reduction::Min, other) => other,
        _ => return None,
    };
    matches!(unsigned, Kind::Literal(Literal::Float(f64::INFINITY))).then(|| (&operands[0], &operands[1]))
}

/// Counts ties without visiting the zeros among the terms.
fn count_sparsely(site: &Site, terms: &Expr, extreme: &Expr, is_tied: &Expr) -> Expr {
    let is_nonzero = call(Op::Ne, [terms.clone(), integer(0)]);
    let tied = site.reduce(Reduction::Sum, masked(vec![is_nonzero.clone()], is_tied.clone()));
    let sizes = site.bound.iter().map(|index| (Op::Mul, size(site.forward.name(), index)));
    let zeros = then(expr(Kind::Chain(sizes.collect())), Op::Sub, site.reduce(Reduction::Sum, is_nonzero));
    then(tied, Op::Add, masked(vec![call(Op::Eq, [extreme.clone(), integer(0)])], zeros))
}
