//! `explain`.

use serde_json::{Value, json};

use super::{Shell, assert_has};

const CHAIN: &str =
    "explain 'B[i,k] = A[i,j] * A[j,k]; y[i] = B[i,k] * x[k]' -i A=shape:100kx100k:2M -i x=shape:100k";

fn column(rows: &Value, key: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn json_names_kernels_and_back_ends() {
    let plan = Shell::new().json(CHAIN);
    assert!(plan["recognized"].as_array().unwrap().contains(&json!("spgemm")));
    assert_eq!(column(&plan["steps"], "kernel"), ["spmv", "spmv"]);
    assert_eq!(column(&plan["steps"], "backend"), ["cpu", "cpu"]);
    assert_eq!(column(&plan["inputs"], "entries"), [2e6, 1e5]);
    assert!(plan["as_written"]["ratio"].as_f64().unwrap() > 10.0);
    assert!(plan.get("by_default").is_none());
}

#[test]
fn text_is_a_tree_with_sections_on_request() {
    let shell = Shell::new();
    let plain = shell.ok(CHAIN);
    assert_has(
        &plain,
        &["A  100000×100000 f64 csr, 2M entries", "│  spmv (cpu) → 100000 f64 dense", "└─ %1[", "× slower"],
    );
    let full = shell.ok(&format!("{CHAIN} --as-written --stats --runners-up 1"));
    assert_has(
        &full,
        &[plain.trim_end(), "as written: ", "it computes B, with", "applications", "runner-up 1: "],
    );
    assert_has(&shell.ok("explain 'y[i] = exp(x[i])' -i x=shape:9 --code"), &["code for y[i]", "for i in "]);
}

#[test]
fn runners_up_cost_more_and_say_why() {
    let plan = Shell::new().json(&format!("{CHAIN} --runners-up 3"));
    let others = plan["runners_up"].as_array().unwrap();
    assert!((1..=3).contains(&others.len()));
    for other in others {
        assert!(other["ratio"].as_f64().unwrap() >= 1.0);
        assert!(other["reasons"][0].is_string() && other["added"][0].is_number(), "{other}");
    }
}

#[test]
fn changed_rules_and_budgets_show_their_effect() {
    let shell = Shell::new();
    for flags in ["--disable order", "--max-rounds 0", "--strict"] {
        let plan = shell.json(&format!("{CHAIN} {flags}"));
        assert!(plan["by_default"]["ratio"].as_f64().unwrap() < 0.5, "{flags}");
    }
    let text = shell.ok(&format!("{CHAIN} --max-rounds 0"));
    assert_has(
        &text,
        &["stopped by the budget for rounds", "with the default rules and budget: ", "× faster", "+ %1["],
    );
}

#[test]
fn analysis_counts_real_entries() {
    let shell = Shell::new();
    let square = "explain 'B[i,k] = A[i,j] * A[j,k]' -i A=stencil:100 --analyze";
    let plan = shell.json(square);
    // The square of a tridiagonal matrix has five diagonals.
    assert_eq!(column(&plan["steps"], "measured").last().unwrap()["entries"], 5 * 100 - 6);
    assert!(plan["measured"]["calls"].as_u64().unwrap() >= 1);
    assert_has(&shell.ok(square), &["measured: 494 entries"]);
    shell.refuses(1, &format!("{CHAIN} --analyze"), &["`A` is only described"]);
}

#[test]
fn constants_are_prepared_once() {
    let scaled = "explain 'B[i,j] = exp(W[i,j]); y[i] = B[i,j] * x[j]' -i W=dense:50x50 -i x=dense:50 --constant W --calls 500";
    assert_has(
        &Shell::new().ok(&format!("{scaled} --analyze")),
        &["dense, constant", "once]", "once for 500 calls"],
    );
}

#[test]
fn a_long_chain_shows_each_step_once_in_short_lines() {
    let shell = Shell::new();
    let layers: String =
        (1..=30).map(|k| format!("x{k}[i] = tanh(A[i,j] * x{}[j] * 2 + sum[l](x0[l]))\n", k - 1)).collect();
    shell.write("long.sg", layers.replace("tanh(A", "tanh(sum[j](A").replace("* 2 +", ") +"));
    let command = "explain long.sg -i A=shape:1kx1k:9k -i x0=shape:1k";
    let text = shell.ok(command);
    for statement in column(&shell.json(command)["steps"], "statement") {
        assert_eq!(text.matches(statement.as_str().unwrap()).count(), 1, "{statement}");
    }
    assert_has(&text, &[", above", ", below"]);
    assert!(text.lines().all(|line| line.chars().count() < 160), "{text}");
}

#[test]
fn a_gpu_plan_needs_no_gpu() {
    let shell = Shell::new();
    let scaled = "explain 'y[i] = exp(x[i])' -i x=shape:1M --device cuda --code";
    assert_eq!(column(&shell.json(scaled)["steps"], "backend"), ["nvrtc"]);
    assert_has(&shell.ok(scaled), &["upload", "download", "CUDA C", "blockIdx"]);
}

#[test]
fn the_search_is_shown_and_exported() {
    let shell = Shell::new();
    let text = shell.ok(&format!("{CHAIN} --terms --derivation --dot e.dot --egraph-json e.json"));
    assert_has(&text, &["(define B[i,k] (sum ", "(define y[i] (spmv ", "\n  split-product\n"]);
    assert!(shell.read("e.dot").starts_with("digraph"));
    assert!(serde_json::from_str::<Value>(&shell.read("e.json")).unwrap()["nodes"].is_object());
    shell.refuses(1, &format!("{CHAIN} --html page.html --dot absent/e.dot"), &["absent/e.dot"]);
    assert!(!shell.path("page.html").exists());
}
