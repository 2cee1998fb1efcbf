//! Kernels in the language's own notation.

use itertools::Itertools;

use super::{Kernel, Kind, Label, NodeId, Subscript};
use crate::element::Op;
use crate::lang::checked::Affine;

/// Shared nodes print once for each use, so the text is cut at about this length.
const LONGEST_TEXT: usize = 400;

/// A tensor's name, and the order in which people see its axes.
#[derive(Clone, Debug)]
pub struct Named {
    pub name: String,
    pub axes: Vec<usize>,
}

/// What the parts of a kernel are called.
#[derive(Clone, Debug)]
pub struct Names {
    pub labels: Vec<String>,
    pub reads: Vec<Named>,
    pub result: Named,
}

/// Index names that nothing else has a claim to.
fn spare_names() -> impl Iterator<Item = String> {
    "ijklmnpqrstuvw".chars().map(String::from).chain((1..).map(|number| format!("i{number}")))
}

impl Names {
    /// `indices` name the first axes of the result. Other labels get names in the order of `loops`.
    pub fn new(
        kernel: &Kernel,
        result: Named,
        reads: Vec<Named>,
        indices: &[&str],
        loops: &[Label],
    ) -> Names {
        let spare = spare_names().filter(|name| !indices.contains(&name.as_str()));
        let labels = result.axes.iter().chain(loops).copied().chain(0..kernel.extents.len()).unique();
        let named = labels.zip(indices.iter().map(|index| index.to_string()).chain(spare)).sorted();
        Names { labels: named.map(|(_, name)| name).collect(), reads, result }
    }

    fn affine(&self, affine: &Affine) -> String {
        affine_text(affine, |label| self.labels[label].clone())
    }
}

impl Kernel {
    /// The kernel as a statement.
    pub fn show(&self, names: &Names) -> String {
        let indices = names.result.axes.iter().map(|&label| names.labels[label].clone());
        let mut text = subscripted(&names.result.name, indices) + " = ";
        self.write(self.root, names, 0, &mut text);
        text
    }

    fn write(&self, id: NodeId, names: &Names, context: u8, text: &mut String) {
        if text.len() > LONGEST_TEXT {
            return text.push('…');
        }
        let kind = &self.nodes[id].kind;
        let op = match kind {
            Kind::Const(value) => return text.push_str(&value.to_string()),
            Kind::Index(label) => return text.push_str(&names.labels[*label]),
            Kind::Constraint(constraint) => {
                let relation = if constraint.equality { "==" } else { ">=" };
                return text.push_str(&format!("({} {relation} 0)", names.affine(&constraint.affine)));
            }
            Kind::Read(read) => {
                let subscripts = names.reads[*read].axes.iter().map(|&axis| match &self.reads[*read][axis] {
                    Subscript::Label(label) => names.labels[*label].clone(),
                    Subscript::Affine(affine) => names.affine(affine),
                });
                return text.push_str(&subscripted(&names.reads[*read].name, subscripts));
            }
            Kind::Reduce(fold, body) => {
                let indices = fold.labels.iter().map(|label| names.labels[label].clone());
                text.push_str(&(subscripted(fold.reduction.name(), indices.sorted()) + "("));
                self.write(*body, names, 0, text);
                return text.push(')');
            }
            Kind::Apply(op, _) => *op,
            Kind::Absorb(..) => Op::Add,
        };
        let (operands, strength) = (kind.children(), binding_strength(op));
        let (open, separator, close) = match strength {
            0 => (format!("{}(", op.name()), ", ".to_string(), ")"),
            _ if strength < context => ("(".to_string(), format!(" {} ", op.name()), ")"),
            _ => (String::new(), format!(" {} ", op.name()), ""),
        };
        text.push_str(&open);
        for (position, &operand) in operands.iter().enumerate() {
            text.push_str(if position == 0 { "" } else { &separator });
            let binds_right = strength > 0 && (position > 0 || op == Op::Pow || op.is_comparison());
            self.write(operand, names, strength + u8::from(binds_right), text);
        }
        text.push_str(close);
    }
}

/// Zero for what prints as a function.
fn binding_strength(op: Op) -> u8 {
    match op {
        Op::Or => 1,
        Op::And => 2,
        _ if op.is_comparison() => 3,
        Op::Add | Op::Sub => 4,
        Op::Mul | Op::Div => 5,
        Op::Pow => 6,
        _ => 0,
    }
}

fn subscripted(name: &str, mut subscripts: impl Iterator<Item = String>) -> String {
    let list = subscripts.join(",");
    if list.is_empty() { name.to_string() } else { format!("{name}[{list}]") }
}

pub fn affine_text(affine: &Affine, name: impl Fn(Label) -> String) -> String {
    let terms = affine.terms.iter().map(|&(label, coefficient)| match coefficient {
        1 => name(label),
        -1 => format!("-{}", name(label)),
        _ => format!("{coefficient}*{}", name(label)),
    });
    let offset = (affine.offset != 0 || affine.terms.is_empty()).then(|| affine.offset.to_string());
    terms.chain(offset).join("+").replace("+-", "-")
}
