//! Runs the commands in the docs' `console` blocks, and compares their output with what is shown.

use itertools::Itertools;

use super::{Shell, in_project};

/// A line with `#` for each figure that follows the machine: a time, a ratio of times, or the memory limit.
fn mask_machine_figures(line: &str) -> String {
    let (words, mut masked) = (line.split_whitespace().collect_vec(), Vec::new());
    let mut rest = &words[..];
    while let [word, after @ ..] = rest {
        let is_number = word.starts_with(|letter: char| letter.is_ascii_digit());
        let is_figure = after.first().is_some_and(|unit| {
            ["ns", "µs", "ms", "s", "slower"].contains(&unit.trim_end_matches([',', ':', ';']))
                || masked.ends_with(&["may", "use", "only"])
        });
        masked.push(if is_number && is_figure { "#" } else { word });
        rest = &after[usize::from(is_number && is_figure)..];
    }
    masked.join(" ")
}

#[test]
fn only_machine_figures_are_masked() {
    for (line, expected) in [
        ("triangles = 5 (f64)", "triangles = 5 (f64)"),
        ("  [0,4999999999]  6", "[0,4999999999] 6"),
        ("as written  2.4 s a call, 5.1 GB: 82× slower", "as written # a call, 5.1 GB: #"),
        (
            "needs 200.0 EB, but this process may use only 25.3 GB",
            "needs 200.0 EB, but this process may use only #",
        ),
    ] {
        assert_eq!(mask_machine_figures(line), expected);
    }
}

/// Follows a page. `$ cat FILE` writes the file, and other commands must print the lines shown, in order.
fn follow(shell: &Shell, page: &str) -> usize {
    let text = std::fs::read_to_string(in_project(page)).unwrap().replace("\\\n", "");
    let blocks = text.split("```console").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let exchanges = blocks.flat_map(|block| block.split("\n$ ").skip(1)).collect_vec();
    for exchange in &exchanges {
        let (command, shown) = exchange.split_once('\n').unwrap_or((exchange, ""));
        if let Some(file) = command.strip_prefix("cat ") {
            shell.write(file, shown);
            continue;
        }
        let ended = shell.feed(command.strip_prefix("sparsegg ").unwrap(), "");
        assert_eq!(ended.code, Some(shown.contains("error: ").into()), "{command}\n{}", ended.stderr);
        let printed = ended.stdout + &ended.stderr;
        let mut lines = printed.lines().map(mask_machine_figures);
        for expected in shown.lines().filter(|line| line.trim() != "…") {
            assert!(
                lines.contains(&mask_machine_figures(expected)),
                "{page} shows\n{expected}\nbut {command} prints\n{printed}"
            );
        }
    }
    exchanges.len()
}

#[test]
fn the_manual_shows_real_output() {
    assert!(follow(&Shell::new(), "docs/cli.md") >= 4);
    assert_eq!(follow(&Shell::new(), "README.md"), 2);
    assert_eq!(follow(&Shell::new(), "docs/gpu.md"), 1);
    assert_eq!(follow(&Shell::new(), "docs/files.md"), 4);
    assert_eq!(follow(&Shell::new(), "docs/limits.md"), 3);
}

#[test]
fn the_tutorial_ends_in_a_faster_plan_with_the_same_result() {
    let shell = Shell::new();
    assert!(follow(&shell, "docs/tutorial.md") >= 6);
    let plan = shell.json("explain reach.sg -i A=shape:100kx100k:10M --rules mine.rules");
    assert!(plan["by_default"]["ratio"].as_f64().unwrap() > 10.0);
    let [before, after] = ["before.npy", "after.npy"].map(|file| shell.values(file));
    assert!(
        before.iter().zip_eq(after).all(|(before, after)| (before - after).abs() <= 1e-12 * before.abs())
    );
}
