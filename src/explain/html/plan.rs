//! Plans as tables.

use super::markup::{Markup, markup};
use crate::explain::tree::{self, Shown};
use crate::explain::{Alternative, StepSummary, Summary, words};

pub fn bar(share: f64) -> Markup {
    markup!(r#"<div class="bar"><i style="width:{}%"></i></div>"#, 100.0 * share)
}

/// A step's row. `lead` comes before its statement.
fn step_row(class: &str, lead: Markup, step: &StepSummary, plan: &Summary) -> Markup {
    let measured = |text: Option<String>| text.map(|text| markup!(r#"<div class="measured">{}</div>"#, text));
    markup!(
        concat!(
            r#"<tr class="{}"><td class="step"><div>{}<div><code>{}</code>"#,
            r#"<div class="how"><b>{}</b> → {}{}</div>{}</div></div></td>"#,
            r#"<td>{}{}</td><td>{}</td><td>{}{}</td><td>{}</td></tr>"#
        ),
        class,
        lead,
        step.statement,
        words::method(step),
        words::result(step),
        words::stage(step, plan).map(|stage| markup!(r#" <span class="tag">{}</span>"#, stage)),
        step.cancels.then(|| markup!(r#"<div class="warning">{}</div>"#, words::CANCELS)),
        words::count(step.entries),
        measured(step.measured.map(|timing| words::count(timing.entries as f64))),
        words::memory(step),
        words::time(step.seconds),
        measured(step.measured.map(|timing| words::time(timing.seconds))),
        bar(plan.share_of(step)),
    )
}

fn table(rows: Markup, is_measured: bool) -> Markup {
    markup!(
        r#"<div class="scrolls"><table class="steps"><tr><th>step{}</th><th>entries</th><th>memory</th><th>time</th><th>share</th></tr>{}</table></div>"#,
        is_measured.then(|| markup!(r#" <span class="measured">(green figures are measured)</span>"#)),
        rows
    )
}

pub fn steps(plan: &Summary) -> Markup {
    let row = |row: tree::Row| {
        let rail = |(depth, &follows): (usize, &bool)| {
            let elbow = if depth + 1 == row.siblings_follow.len() { " elbow" } else { "" };
            markup!(r#"<span class="rail{}{}"></span>"#, if follows { " on" } else { "" }, elbow)
        };
        let rails: Markup = row.siblings_follow.iter().enumerate().map(rail).collect();
        match row.shown {
            Shown::Step(step) => step_row("", rails, step, plan),
            Shown::Elsewhere(words) => markup!(
                r#"<tr><td class="step" colspan="5"><div>{}<div class="how">{}</div></div></td></tr>"#,
                rails,
                words
            ),
        }
    };
    table(tree::rows(plan).into_iter().map(row).collect(), plan.measured.is_some())
}

pub fn facts(facts: &[(&str, String)]) -> Markup {
    let fact = |(label, text): &(&str, String)| markup!("<dt>{}</dt><dd>{}</dd>", label, text);
    markup!("<dl>{}</dl>", facts.iter().map(fact).collect::<Markup>())
}

/// Why a plan lost, and the steps in which it differs.
pub fn alternative(title: &str, chosen: &Summary, other: &Alternative) -> Markup {
    let sides = [("dropped", "−", chosen, &other.dropped), ("added", "+", &other.plan, &other.added)];
    let rows = sides.into_iter().flat_map(|(class, sign, plan, positions)| {
        let sign = markup!(r#"<span class="sign">{}</span>"#, sign);
        positions.iter().map(move |&position| {
            let step = StepSummary { measured: None, ..plan.steps[position].clone() };
            step_row(class, sign.clone(), &step, plan)
        })
    });
    markup!(
        r#"<details><summary><b>{}</b>: {} <span class="how">{}</span><div class="reasons">{}</div></summary>{}</details>"#,
        title,
        words::slowdown(other.ratio),
        words::cost(&other.plan),
        (!other.reasons.is_empty()).then(|| format!("It {}.", other.reasons.join("; it "))),
        if other.differs() { table(rows.collect(), false) } else { markup!("<p>It has the same steps.</p>") },
    )
}
