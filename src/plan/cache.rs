//! Plans kept by their program's text, so that one-off calls plan only once.

use std::sync::Arc;

use once_cell::race::OnceBox;

use super::{Options, Outputs, Plan};
use crate::Result;
use crate::cache_lock::CacheLock;
use crate::lang::Program;
use crate::tensor::Tensor;

const MOST_PLANS: usize = 128;

struct Cached {
    text: String,
    options: Options,
    plan: Arc<Plan>,
}

/// The latest used comes last.
static PLANS: OnceBox<CacheLock<Vec<Cached>>> = OnceBox::new();

/// Runs a program once. Its plan is kept for later calls with the same text.
///
/// ```
/// use sparsegg::Tensor;
///
/// let x = Tensor::dense(&[3], &[1.0, -2.0, 3.0])?;
/// let outputs = sparsegg::evaluate("s = sum[i](abs(x[i]))", &[("x", &x)])?;
/// assert_eq!(outputs["s"].values().as_slice::<f64>()?, [6.0]);
/// # Ok::<(), sparsegg::Error>(())
/// ```
pub fn evaluate(program: &str, inputs: &[(&str, &Tensor)]) -> Result<Outputs> {
    cached_plan(program, inputs, &Options::new())?.run(inputs)
}

/// The plan that [`evaluate`] would use, under other options. It treats no input as constant.
pub fn cached_plan(program: &str, inputs: &[(&str, &Tensor)], options: &Options) -> Result<Arc<Plan>> {
    let plans = || PLANS.get_or_init(Box::default).lock();
    {
        let mut plans = plans();
        if let Some(position) =
            plans.iter().rposition(|cached| cached.text == program && cached.options == *options)
        {
            plans[position..].rotate_left(1);
            return Ok(plans[plans.len() - 1].plan.clone());
        }
    }
    let once = Options { constant: Vec::new(), calls: Some(1), ..options.clone() };
    let plan = Arc::new(Plan::new(&Program::parse(program)?, inputs, &once)?);
    let mut plans = plans();
    if plans.len() == MOST_PLANS {
        plans.remove(0);
    }
    plans.push(Cached { text: program.into(), options: options.clone(), plan: plan.clone() });
    Ok(plan)
}
