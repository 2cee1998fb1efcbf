//! Plans as web pages, which hold no scripts and load nothing.

mod egraph;
mod markup;
mod plan;
mod search;
mod spy;

use itertools::Itertools;

use self::markup::{Markup, markup};
use super::{Explanation, InputSummary, words};
use crate::Result;
use crate::lang::Program;
use crate::plan::Blueprint;
use crate::tensor::Tensor;

/// Every selector starts at `.sparsegg`, so that a notebook's other cells keep their looks.
const STYLE: &str = include_str!("style.css");

fn styled(body: Markup) -> Markup {
    markup!(r#"<style>{}</style><div class="sparsegg">{}</div>"#, Markup(STYLE.into()), body)
}

fn section(id: &str, title: &str, body: Markup) -> Markup {
    markup!(r#"<section id="{}"><h2>{}</h2>{}</section>"#, id, title, body)
}

impl Blueprint {
    /// The plan as a fragment of HTML, such as a notebook shows.
    pub fn to_html(&self) -> String {
        let plan = self.summary();
        let inputs = plan.inputs.iter().map(|input| (input.name.as_str(), words::input(input)));
        let facts = inputs.chain(words::totals(&plan)).collect_vec();
        styled(markup!("{}{}", plan::steps(&plan), plan::facts(&facts))).0
    }
}

impl Explanation {
    /// A self-contained page with every section that it has, and a picture of each sparse tensor in `inputs`.
    pub fn to_html(&self, program: &Program, inputs: &[(&str, &Tensor)]) -> Result<String> {
        let figures = figures(&self.plan.inputs, inputs)?;
        let source = markup!(r#"<pre id="program">{}</pre>"#, program.source().trim());
        let body = [
            Some(markup!(
                r#"<h1>The plan for <code>{}</code></h1><div class="top">{}{}</div>"#,
                self.plan.outputs.join(", "),
                source,
                plan::facts(&words::findings(self))
            )),
            (!self.plan.inputs.is_empty()).then(|| section("inputs", "Inputs", figures)),
            Some(section("plan", "Plan", plan::steps(&self.plan))),
            Some(section("alternatives", "Alternatives", self.alternatives())),
            self.derivation
                .as_ref()
                .map(|steps| section("derivation", "Derivation", search::derivation(steps))),
            self.terms
                .as_ref()
                .map(|terms| section("terms", "Terms", markup!("<pre>{}</pre>", terms.to_string()))),
            Some(section("search", "Search", search::statistics(&self.saturation))),
            self.egraph.as_ref().map(|graph| section("egraph", "E-graph", egraph::picture(graph))),
            self.code().map(|code| {
                section("code", "Generated code", markup!(r#"<div class="scrolls">{}</div>"#, code))
            }),
        ];
        let page = markup!(
            concat!(
                r#"<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">"#,
                r#"<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#,
                r#"<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">"#,
                r#"<title>sparsegg: {}</title></head><body style="max-width:72rem;margin:1.5rem auto;padding:0 1.5rem">{}</body></html>"#,
                "\n"
            ),
            self.plan.outputs.join(", "),
            styled(body.into_iter().flatten().collect())
        );
        Ok(page.0)
    }

    fn alternatives(&self) -> Markup {
        let named =
            [("As written", &self.as_written), ("With the default rules and budget", &self.by_default)];
        let named = named.into_iter().filter_map(|(title, other)| Some((title.to_string(), other.as_ref()?)));
        let ranked = self
            .runners_up
            .iter()
            .flatten()
            .zip(1..)
            .map(|(other, rank)| (format!("Runner-up {rank}"), other));
        named.chain(ranked).map(|(title, other)| plan::alternative(&title, &self.plan, other)).collect()
    }

    fn code(&self) -> Option<Markup> {
        let loops =
            self.plan.steps.iter().filter_map(|step| Some((step.statement.as_str(), step.code.as_ref()?)));
        let listings =
            loops.chain(self.source.iter().map(|source| ("CUDA C", source))).map(|(title, code)| {
                markup!("<details><summary><code>{}</code></summary><pre>{}</pre></details>", title, code)
            });
        Some(listings.collect::<Markup>()).filter(|all| !all.0.is_empty())
    }
}

/// A picture of each sparse input whose tensor is at hand, and then a list of the others.
fn figures(inputs: &[InputSummary], tensors: &[(&str, &Tensor)]) -> Result<Markup> {
    let (mut pictured, mut listed) = (Vec::new(), Vec::new());
    for input in inputs {
        let caption = markup!("<code>{}</code> {}", input.name, words::input(input));
        match tensors.iter().find(|(name, tensor)| *name == input.name && !tensor.format().is_dense()) {
            Some((_, tensor)) => pictured.push(markup!(
                "<figure><figcaption>{}</figcaption>{}</figure>",
                caption,
                spy::spy(tensor)?
            )),
            None => listed.push(markup!("<div>{}</div>", caption)),
        }
    }
    let lists = listed.chunks(8).map(|some| markup!("<figure>{}</figure>", Markup::from_iter(some.to_vec())));
    Ok(markup!(r#"<div class="inputs">{}</div>"#, pictured.into_iter().chain(lists).collect::<Markup>()))
}
