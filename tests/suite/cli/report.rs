//! The HTML report.

use std::io::{ErrorKind, Write};
use std::process::Command;

use super::{Shell, assert_has};

const COMMENT: &str = r#"# </pre><script>document.body.innerHTML = 'taken'</script> "quotes" & <img src=x>"#;

/// Writes `report.html` for a program with markup in a comment.
fn write_report(shell: &Shell) -> String {
    shell.write("marked.sg", format!("{COMMENT}\nB[i,k] = A[i,j] * A[j,k]\ny[i] = B[i,k] * (x[k] < 0.5)"));
    shell.ok("explain marked.sg -i A=power-law:300x300:3k -i x=dense:300 --analyze --html report.html");
    shell.read("report.html")
}

/// The page as Chromium holds it after loading, or nothing if there is no Chromium.
fn in_chromium(shell: &Shell) -> Option<String> {
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&shell.path("").metadata().unwrap()) == 0 {
        // It refuses to start as root otherwise.
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", shell.path("profile").display()));
    match chromium.arg(format!("file://{}", shell.path("report.html").display())).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        output => Some(String::from_utf8(output.unwrap().stdout).unwrap()),
    }
}

#[test]
fn the_report_has_every_section_and_loads_nothing() {
    let page = write_report(&Shell::new());
    for id in ["inputs", "plan", "alternatives", "derivation", "search", "egraph", "code"] {
        assert_has(&page, &[&format!(r#"<section id="{id}">"#)]);
    }
    assert_has(&page, &[r#"<svg class="spy""#, "Runner-up 1", "&lt;script&gt;", "&quot;quotes&quot; &amp;"]);
    for outside in ["<script", "<img", "<link", "http:", "https:", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn chromium_shows_markup_in_a_program_as_text() {
    let shell = Shell::new();
    write_report(&shell);
    let Some(page) = in_chromium(&shell) else {
        assert!(std::env::var("SPARSEGG_REQUIRE_TOOLS").as_deref() != Ok("1"), "chromium is not on PATH");
        // Written past the test harness, which hides what a passing test prints.
        return writeln!(std::io::stderr(), "SKIPPED: the report in a browser; chromium is not on PATH")
            .unwrap();
    };
    // A browser writes a text node's quotes as they are, so this is its own reading of the page.
    let as_text = COMMENT.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    assert_has(&page, &[&format!(r#"<pre id="program">{as_text}"#), r#"<section id="code">"#]);
    assert!(!page.contains("<script") && !page.contains("<img"));
}

#[test]
fn a_spy_plot_puts_entries_in_their_cells() {
    let shell = Shell::new();
    shell.write("a.mtx", "%%MatrixMarket matrix coordinate pattern general\n2 4 3\n1 2\n1 3\n2 4\n");
    shell.ok("explain 's = A[i,j]' -i A=a.mtx --html a.html");
    assert_has(
        &shell.read("a.html"),
        &[r#"viewBox="0 0 4 2""#, r#"opacity="1" d="M1 0h2v1h-2zM3 1h1v1h-1z""#],
    );
    shell.ok("explain 's = A[i,j] + x[k] + T[i,j,l]' -i A=uniform:0x3:0 -i x=uniform:1T:5 -i T=uniform:0x3x2:0 --html b.html");
    assert_eq!(shell.read("b.html").matches(r#"class="spy""#).count(), 3);
}

#[test]
fn a_fragment_escapes_its_statements_and_styles_only_itself() {
    let program = sparsegg::Program::parse("y[i] = x[i] < 0.5").unwrap();
    let x = sparsegg::generate::dense(&[3], 1).unwrap();
    let fragment =
        sparsegg::Blueprint::for_tensors(&program, &[("x", &x)], &Default::default()).unwrap().to_html();
    let (style, body) = fragment.split_once("</style>").unwrap();
    assert!(style.lines().filter(|line| line.contains('{')).all(|line| line.starts_with(".sparsegg")));
    assert_has(body, &["<table", "x[i] &lt; 0.5"]);
}
