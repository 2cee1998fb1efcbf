//! An e-graph in the formats that other tools read.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::snapshot::{Class, Node, Snapshot};

const CHOSEN_COLOUR: &str = "#ffd966";

/// A DOT string that shows this text. Graphviz expands both backslash escapes and HTML entities in labels.
fn quoted(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    format!("\"{text}\"")
}

impl Class {
    fn type_text(&self) -> String {
        format!("{}[{}]", self.dtype, self.shape.iter().join(","))
    }

    /// Its terms, or one that stands for those left out, since edges need a term to point at.
    fn nodes(&self) -> Vec<Node> {
        let elided =
            Node {
                op: "…".into(), text: "…".into(), children: Vec::new(), chosen: false, placement: false
            };
        if self.terms.is_empty() { vec![elided] } else { self.terms.clone() }
    }
}

impl Snapshot {
    /// A Graphviz drawing, with a box for each class and the chosen terms filled.
    pub fn to_dot(&self) -> String {
        let mut lines = vec!["compound=true".to_string(), "node [shape=box, style=rounded]".into()];
        let mut edges = Vec::new();
        for (number, class) in self.classes.iter().enumerate() {
            let title = [format!("#{}", class.number)]
                .into_iter()
                .chain(class.names.clone())
                .chain([class.type_text()])
                .join(" ");
            lines.push(format!(
                "subgraph cluster_{number} {{\n    style=dashed\n    label={}",
                quoted(&title)
            ));
            for (position, node) in class.nodes().iter().enumerate() {
                let fill = format!(", style=\"rounded,filled\", fillcolor=\"{CHOSEN_COLOUR}\"");
                let fill = if node.chosen { fill.as_str() } else { "" };
                lines.push(format!("  n{number}_{position} [label={}{fill}]", quoted(&node.text)));
                let weight = if node.chosen { 2 } else { 1 };
                let others = node.children.iter().unique().filter(|&&child| child != number);
                edges.extend(others.map(|child| {
                    format!("n{number}_{position} -> n{child}_0 [lhead=cluster_{child}, penwidth={weight}]")
                }));
            }
            lines.push("}".into());
        }
        format!("digraph egraph {{\n  {}\n}}\n", lines.into_iter().chain(edges).join("\n  "))
    }

    /// The JSON of the `egraph-serialize` crate, which egglog's visualizer reads.
    ///
    /// A chosen term costs 0 and any other 1, since the optimizer prices steps and not terms.
    pub fn to_json(&self) -> String {
        let (mut nodes, mut class_data) = (Map::new(), Map::new());
        let number = |position: usize| self.classes[position].number;
        for class in &self.classes {
            let eclass = class.number.to_string();
            for (position, node) in class.nodes().into_iter().enumerate() {
                let children =
                    node.children.iter().map(|&child| format!("{}.0", number(child))).collect_vec();
                let cost = if node.chosen { 0.0 } else { 1.0 };
                let node = json!({ "op": node.op, "children": children, "eclass": eclass, "cost": cost });
                nodes.insert(format!("{eclass}.{position}"), node);
            }
            class_data.insert(eclass, json!({ "type": class.type_text(), "names": class.names.join(", ") }));
        }
        let roots: Value =
            self.classes.iter().filter(|class| class.output).map(|class| class.number.to_string()).collect();
        format!("{:#}\n", json!({ "nodes": nodes, "root_eclasses": roots, "class_data": class_data }))
    }
}
