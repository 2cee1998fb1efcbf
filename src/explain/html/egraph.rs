//! An e-graph as a picture: a box of equal terms for each class, with outputs above their operands.

use itertools::Itertools;

use super::markup::{Markup, markup};
use crate::explain::words;
use crate::explore::{Class, Node, Snapshot};

const MOST_CLASSES: usize = 30;
const MOST_TERMS_IN_A_CLASS: usize = 6;
/// In characters. The whole term shows on hovering.
const LONGEST_LINE: usize = 44;

// In pixels.
const PAGE: f64 = 1100.0;
const CHARACTER: f64 = 6.7;
const LINE: f64 = 16.0;
const PADDING: f64 = 7.0;
const GAP: [f64; 2] = [14.0, 28.0];
const WIDEST_GAP: f64 = 130.0;

/// A class as it is drawn.
struct Panel<'a> {
    class: &'a Class,
    title: String,
    /// The chosen come first.
    terms: Vec<&'a Node>,
    /// Its operands' classes, and whether the plan reads each.
    edges: Vec<(usize, bool)>,
    corner: [f64; 2],
    size: [f64; 2],
}

fn clipped(text: &str) -> String {
    if text.chars().count() <= LONGEST_LINE {
        text.into()
    } else {
        text.chars().take(LONGEST_LINE - 1).chain(['…']).collect()
    }
}

impl Panel<'_> {
    fn of(class: &Class) -> Panel<'_> {
        let worth_showing = || class.terms.iter().filter(|node| node.chosen || !node.placement);
        let terms =
            worth_showing().sorted_by_key(|node| !node.chosen).take(MOST_TERMS_IN_A_CLASS).collect_vec();
        let more = Some(worth_showing().count() - terms.len()).filter(|&more| more > 0);
        let names = class.names.iter().take(3).map(|name| format!("{name} ")).join("");
        let title = format!("#{} {names}{}[{}]", class.number, class.dtype, class.shape.iter().join(","));
        let title = more.map_or(title.clone(), |more| format!("{title}, {more} more"));
        let operands = terms.iter().filter(|node| !node.placement);
        let edges = operands.flat_map(|node| node.children.iter().map(|&child| (child, node.chosen)));
        let longest =
            terms.iter().map(|node| &node.text).chain([&title]).map(|line| clipped(line).chars().count());
        let size = [
            longest.max().unwrap_or(0) as f64 * CHARACTER + 2.0 * PADDING,
            (terms.len() + 1) as f64 * LINE + PADDING,
        ];
        Panel {
            class,
            title,
            edges: edges.unique_by(|&(child, _)| child).collect(),
            terms,
            corner: [0.0; 2],
            size,
        }
    }

    fn middle(&self) -> f64 {
        self.corner[0] + self.size[0] / 2.0
    }

    fn draw(&self) -> Markup {
        let line = |class: &str, text: &str, number: usize| {
            let y = LINE * (number + 1) as f64 - 1.0;
            markup!(
                r#"<text class="{}" x="{}" y="{}">{}<title>{}</title></text>"#,
                class,
                PADDING,
                y,
                clipped(text),
                text
            )
        };
        let terms =
            self.terms.iter().zip(1..).map(|(node, number)| line(marking(node.chosen), &node.text, number));
        markup!(
            r#"<g transform="translate({} {})"><rect class="{}" width="{}" height="{}" rx="5"/>{}{}</g>"#,
            self.corner[0],
            self.corner[1],
            marking(self.terms.iter().any(|node| node.chosen)),
            self.size[0],
            self.size[1],
            line("name", &self.title, 0),
            terms.collect::<Markup>()
        )
    }

    fn draw_edge(&self, to: &Panel, chosen: bool) -> Markup {
        let ([x, y], [end_x, end_y]) =
            ([self.middle(), self.corner[1] + self.size[1]], [to.middle(), to.corner[1]]);
        let bend = ((end_y - y).abs() / 2.0).clamp(GAP[1] / 2.0, 3.0 * GAP[1]);
        let curve = markup!("M{} {}C{} {} {} {} {} {}", x, y, x, y + bend, end_x, end_y - bend, end_x, end_y);
        markup!(r#"<path class="{}" d="{}"/>"#, marking(chosen), curve)
    }
}

fn marking(chosen: bool) -> &'static str {
    if chosen { "chosen" } else { "other" }
}

/// Keeps the classes nearest the outputs, and the edges among them. Returns the outputs that it keeps.
fn cut_down(panels: &mut [Panel]) -> Vec<usize> {
    let outputs = panels.iter().positions(|panel| panel.class.output).take(MOST_CLASSES / 2).collect_vec();
    let (mut kept, mut next) = (outputs.clone(), 0);
    while let Some(&class) = kept.get(next) {
        for &(child, _) in &panels[class].edges {
            if kept.len() < MOST_CLASSES && !kept.contains(&child) {
                kept.push(child);
            }
        }
        next += 1;
    }
    kept.iter().for_each(|&class| panels[class].edges.retain(|(child, _)| kept.contains(child)));
    outputs
}

/// The classes that the outputs reach, in layers. Every edge leads to a later layer unless it closes a cycle.
fn layers(panels: &[Panel], outputs: &[usize]) -> Vec<Vec<usize>> {
    fn visit(panels: &[Panel], class: usize, seen: &mut [bool], order: &mut Vec<usize>) {
        if !std::mem::replace(&mut seen[class], true) {
            panels[class].edges.iter().for_each(|&(child, _)| visit(panels, child, seen, order));
            order.push(class);
        }
    }
    let (mut seen, mut order) = (vec![false; panels.len()], Vec::new());
    for &output in outputs {
        visit(panels, output, &mut seen, &mut order);
    }
    let (mut depths, mut layers) = (vec![0; panels.len()], Vec::<Vec<usize>>::new());
    for &class in order.iter().rev() {
        let depth = depths[class];
        layers.resize(layers.len().max(depth + 1), Vec::new());
        layers[depth].push(class);
        panels[class].edges.iter().for_each(|&(child, _)| depths[child] = depths[child].max(depth + 1));
    }
    layers
}

/// Puts a layer's classes near their readers, in as many rows as the page needs. Returns where the next starts.
fn place(panels: &mut [Panel], layer: &[usize], placed: &[usize], mut top: f64) -> f64 {
    let pull = |class: usize| {
        let readers = placed.iter().map(|&reader| &panels[reader]);
        let xs =
            readers.filter(|reader| reader.edges.iter().any(|&(child, _)| child == class)).map(Panel::middle);
        let (sum, count) = xs.fold((0.0, 0.0), |(sum, count), x| (sum + x, count + 1.0));
        if count > 0.0 { sum / count } else { PAGE / 2.0 }
    };
    let mut waiting =
        layer.iter().map(|&class| (class, pull(class))).sorted_by(|a, b| a.1.total_cmp(&b.1)).peekable();
    while waiting.peek().is_some() {
        let (mut row, mut width) = (Vec::new(), -GAP[0]);
        while let Some(next) = waiting.next_if(|&(class, _)| width + GAP[0] + panels[class].size[0] <= PAGE) {
            width += GAP[0] + panels[next.0].size[0];
            row.push(next);
        }
        // Room between the boxes lets longer edges show.
        let spare = ((PAGE - width) / row.len() as f64).min(WIDEST_GAP);
        let width = width + spare * (row.len() - 1) as f64;
        let middle = row.iter().map(|&(_, pull)| pull).sum::<f64>() / row.len() as f64;
        let mut left = (middle - width / 2.0).min(PAGE - width).max(0.0);
        for &(class, _) in &row {
            panels[class].corner = [left, top];
            left += panels[class].size[0] + GAP[0] + spare;
        }
        top += row.iter().map(|&(class, _)| panels[class].size[1]).fold(0.0, f64::max) + GAP[1];
    }
    top
}

pub fn picture(whole: &Snapshot) -> Markup {
    let mut panels = whole.classes.iter().map(Panel::of).collect_vec();
    let outputs = cut_down(&mut panels);
    let (mut placed, mut bottom) = (Vec::new(), 0.0);
    for layer in layers(&panels, &outputs) {
        bottom = place(&mut panels, &layer, &placed, bottom);
        placed.extend(layer);
    }
    let drawn = || placed.iter().map(|&class| &panels[class]);
    let edges =
        drawn().flat_map(|panel| panel.edges.iter().map(move |&(child, chosen)| (chosen, panel, child)));
    let edges =
        edges.sorted_by_key(|edge| edge.0).map(|(chosen, from, to)| from.draw_edge(&panels[to], chosen));
    markup!(
        concat!(
            r#"<p class="how">Each box holds equal terms, on axes in an order of its own, and <b>the plan's terms</b> are marked. "#,
            "This shows {} of {}, from the outputs down.</p>",
            r#"<svg class="egraph" role="img" aria-label="e-graph" viewBox="-2 -2 {} {}">{}{}</svg>"#
        ),
        placed.len(),
        words::counted(panels.len() as f64, "class", "classes"),
        PAGE + 4.0,
        bottom,
        edges.collect::<Markup>(),
        drawn().map(Panel::draw).collect::<Markup>()
    )
}
