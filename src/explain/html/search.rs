//! What the rules did, as tables.

use super::markup::{Markup, markup};
use super::plan::bar;
use crate::explain::words;
use crate::explore::{Derivation, DerivationStep, Saturation};

/// A longer derivation starts folded.
const SHORT_DERIVATION: usize = 12;

pub fn statistics(search: &Saturation) -> Markup {
    let rules = search.rules.iter().filter(|rule| rule.matches > 0).map(|rule| {
        let row = markup!("<td>{}</td><td>{}</td><td>{}</td>", rule.matches, rule.applications, rule.terms);
        markup!("<tr><td><code>{}</code></td>{}</tr>", *rule.name, row)
    });
    let most = search.rounds.iter().map(|round| round.terms).fold(1, usize::max) as f64;
    let rounds = search.rounds.iter().zip(1usize..).map(|(round, number)| {
        markup!(
            r#"<tr title="{}"><td>{}. {}</td><td>{}</td><td>{}</td><td>{}</td></tr>"#,
            words::applications(search, round),
            number,
            round.phase,
            round.classes,
            round.terms,
            bar(round.terms as f64 / most)
        )
    });
    markup!(
        concat!(
            r#"<div class="beside"><table><tr><th>rule</th><th>matches</th><th>applications</th><th>new terms</th></tr>{}</table>"#,
            "<table><tr><th>round</th><th>classes</th><th>terms</th><th></th></tr>{}</table></div>"
        ),
        rules.collect::<Markup>(),
        rounds.collect::<Markup>()
    )
}

pub fn derivation(derivation: &Derivation) -> Markup {
    let step = |step: &DerivationStep| {
        markup!(
            r#"<li><div class="how"><b>{}</b>{}</div><code>{}</code><code class="after">{}</code></li>"#,
            step.rule,
            step.reversed.then_some(", reversed"),
            step.before,
            step.after
        )
    };
    let total = derivation.steps.len() + derivation.omitted;
    markup!(
        r#"<details{}><summary>{} from the program to the plan <span class="how">{}</span></summary><ol class="scrolls">{}</ol>{}</details>"#,
        (total <= SHORT_DERIVATION).then_some(" open"),
        words::counted(total as f64, "step", "steps"),
        derivation.rules().join(", "),
        derivation.steps.iter().map(step).collect::<Markup>(),
        (derivation.omitted > 0).then(|| markup!("<p>and {} more</p>", derivation.omitted))
    )
}
