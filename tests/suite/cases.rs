//! The programs in `tests/cases`, and inputs of any size for them. The benchmarks use these too.
//!
//! After its first line, a case describes each input in a comment such as `# A, B: sparse[n,n]`. The
//! kinds are `dense`, `sparse`, and `hub`, which has one full row and column. `fill=inf` may follow.

use std::path::Path;

use sparsegg::{Format, Options, Program, Tensor, generate};

const ENTRIES_PER_ROW: usize = 5;

pub struct Case {
    pub name: String,
    pub text: String,
    pub program: Program,
}

pub type Inputs = Vec<(String, Tensor<'static>)>;

pub fn all() -> Vec<Case> {
    let folder = Path::new("tests/cases");
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.is_file());
    paths.sort();
    let read = |path: &Path| {
        let name = path.file_stem().unwrap().to_str().unwrap().into();
        Case { name, ..Case::of(&std::fs::read_to_string(path).unwrap()) }
    };
    paths.iter().map(|path| read(path)).collect()
}

pub fn borrowed(inputs: &Inputs) -> Vec<(&str, &Tensor<'static>)> {
    inputs.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect()
}

/// A wheel: vertex 0 is joined to all others, which form a ring.
fn hub(n: usize) -> Tensor<'static> {
    let spokes_and_rim = (1..n).flat_map(|vertex| [(0, vertex), (vertex, vertex % (n - 1) + 1)]);
    let edges = spokes_and_rim
        .flat_map(|(a, b)| [(a, b), (b, a)].map(|(from, to)| (from, to, 0.25 + ((a + b) % 4) as f64 / 4.0)));
    Tensor::from_triplets([n, n], edges).unwrap()
}

impl Case {
    pub fn of(text: &str) -> Case {
        Case { name: String::new(), text: text.into(), program: Program::parse(text).unwrap() }
    }
    fn comments(&self) -> impl Iterator<Item = (&str, &str)> {
        self.text.lines().skip(1).filter_map(|line| line.strip_prefix("# ")?.split_once(": "))
    }

    pub fn options(&self) -> Options {
        let constants =
            self.comments().filter(|&(key, _)| key == "constant").flat_map(|(_, names)| names.split(", "));
        constants.fold(Options::new().threads(1), Options::constant)
    }

    /// Seeded inputs. `matrix`, if given, stands in for each square sparse one.
    pub fn inputs(&self, n: usize, matrix: Option<&Tensor<'static>>) -> Inputs {
        let mut inputs = Inputs::new();
        for (names, description) in self.comments().filter(|&(key, _)| key != "constant") {
            let (kind, rest) = description.split_once('[').unwrap();
            let (extents, fill) = rest.split_once(']').unwrap();
            let shape: Vec<usize> = extents.split(',').map(|extent| extent.parse().unwrap_or(n)).collect();
            for name in names.split(", ") {
                let seed = inputs.len() as u64;
                let tensor = match (kind, matrix, shape.len()) {
                    ("dense", ..) => generate::dense(&shape, seed).unwrap(),
                    (_, Some(matrix), 2) => matrix.clone(),
                    ("hub", ..) => hub(n),
                    (.., 2) => generate::uniform(&shape, ENTRIES_PER_ROW * n, &Format::csr(), seed).unwrap(),
                    (.., rank) => {
                        generate::uniform(&shape, ENTRIES_PER_ROW * n, &Format::csf(rank), seed).unwrap()
                    }
                };
                let fill = fill.strip_prefix(" fill=").map(|fill| fill.parse::<f64>().unwrap());
                inputs
                    .push((name.into(), fill.map_or(tensor.clone(), |fill| tensor.with_fill(fill).unwrap())));
            }
        }
        inputs
    }

    /// The inputs that each call takes.
    pub fn varying<'a>(&self, inputs: &'a Inputs) -> Vec<(&'a str, &'a Tensor<'static>)> {
        let constants = self.comments().find(|&(key, _)| key == "constant").map_or("", |(_, names)| names);
        borrowed(inputs)
            .into_iter()
            .filter(|(name, _)| constants.split(", ").all(|constant| constant != *name))
            .collect()
    }
}
