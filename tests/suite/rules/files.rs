//! Reading rule files.

use sparsegg::explore::RuleFile;

use super::checked;

fn error(text: &str) -> String {
    RuleFile::parse("my.rules", text).and_then(|file| file.check()).expect_err(text).to_string()
}

#[test]
fn comments_tabs_and_line_endings_are_only_space() {
    let text = "\u{feff}; one (\r\n(rule\tlog-exp ; two )\r\n\t(log(exp\t?x))?x) # three (\n\n(rule twice (- (- ?x)) ?x)";
    for text in [text, &text.replace("\r\n", "\r").replace('\n', "\r")] {
        let identities: Vec<String> =
            checked(text).catalogue().into_iter().map(|rule| rule.identity).collect();
        assert_eq!(identities, ["(rule log-exp (log (exp ?x)) ?x)", "(rule twice (- (- ?x)) ?x)"]);
    }
    assert!(checked("; nothing").catalogue().is_empty());
}

#[test]
fn a_mistake_names_its_file_line_and_cause() {
    for (text, line, cause) in [
        ("(rule a (abs ?x) ?x", 1, "never closed"),
        ("\n(rule a (abs ?x) ?x\n(rule b (abs ?x) ?x)", 2, "never closed"),
        ("(rule a (abs ?x) ?x)\n)", 2, "closes nothing"),
        ("// a remark", 1, "outside any rule"),
        ("()", 1, "a rule is written"),
        ("(rule (abs ?x) ?x)", 1, "a rule is written"),
        ("(rule a (abs ?x) ?x (sparse ?x))", 1, "a rule is written"),
        ("(rule \"a b\" (abs ?x) ?x)", 1, "no quoted strings"),
        ("(rule a\u{1b}b (abs ?x) ?x)", 1, "control characters"),
        ("(rule a\n (sqr ?x)\n ?x)", 2, "no operation `sqr`; did you mean `sqrt`?"),
        ("(rule a (exp ?x ?y) ?x)", 1, "`exp` takes 1 operand, not 2"),
        ("(rule a (* ?x) ?x)", 1, "`*` takes at least 2 operands, not 1"),
        ("(rule a (exp ()) 1)", 1, "must start with an operation"),
        ("(rule a (exp x) x)", 1, "`x` is neither a number nor a variable"),
        ("(rule a (exp ?x)\n\n ?y)", 3, "`?y` is not on the left side"),
        ("(rule a ?x (* 1 ?x))", 1, "the left side must be an operation"),
        ("(rule a (sum ?x) ?x)", 1, "takes a list of indices"),
        ("(rule a (sum (?j) ?x) ?x)", 1, "`?j` is not an index"),
        ("(rule a (sum (j) ?x) ?x)", 1, "add the condition `(independent ?x j)`"),
        ("(rule a (sum (j j) ?x) 0)", 1, "`j` is reduced over twice"),
        ("(rule a (* ?x[j] (sum (j) ?y)) 0)", 1, "`j` is both free and reduced over"),
        ("(rule a (sum (j) ?x[j]) ?x[j])", 1, "`j` is free on the right side"),
        ("(rule a (abs ?x[j]) ?x)", 1, "same number of subscripts"),
        ("(rule a (abs ?x) (max (k) ?x))", 1, "nothing on the left side gives the extent of `k`"),
        ("(rule a (* (size j) ?x[j]) 0)", 1, "only on the right side"),
        ("(rule a (abs ?x) ?x\n (if (positive ?x)))", 2, "no condition `positive`"),
        ("(rule a (abs ?x) ?x (if (sparse ?y)))", 1, "no variable `?y`"),
        ("(rule a (abs ?x) ?x (if (type ?x f128)))", 1, "`f128` is not an element type"),
        ("(rule a (exp ?x) ?x (if (type ?x integer)))", 1, "no element types fit"),
        ("(rule a (< ?x 0) (exp ?x))", 1, "no element types fit"),
        ("\n(rule flatten (- (- ?x)) ?x)", 2, "`flatten` is the name of a built-in rule or group"),
    ] {
        let message = error(text);
        assert!(
            message.starts_with(&format!("my.rules:{line}: ")) && message.contains(cause),
            "{text}\n{message}"
        );
    }
}

#[test]
fn a_file_past_a_limit_is_refused() {
    let casts: String = (0..8).map(|number| format!(" (f64 ?x{number})")).collect();
    for (text, cause) in [
        ("(".repeat(500_000), "nest at most 32 deep"),
        (format!("(rule a (+ {}) 0)", "?x ".repeat(100_000)), "at most 256 words"),
        (format!("(rule a (+ {}) 0)", "() ".repeat(100_000)), "at most 256 words"),
        (format!("(rule a ({} ?x) 0)", "f".repeat(100_000)), "at most 200 bytes"),
        ("(rule a (abs ?x) ?x)".repeat(1001), "at most 1000 rules"),
        (" ".repeat(2 << 20), "at most 1048576 bytes"),
        ("(rule a (sum (a b c d e f g) ?x) 0)".into(), "at most 6 indices"),
        (format!("(rule a (+{casts}) 0)"), "add `type` conditions"),
    ] {
        assert!(error(&text).contains(cause), "{}", error(&text));
    }
}

#[test]
fn a_file_that_is_missing_or_not_text_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("mine.rules");
    let message = || RuleFile::read(&path).unwrap_err().to_string();
    assert!(message().starts_with(&format!("cannot read {}: ", path.display())));
    std::fs::write(&path, b"\xff\xfe;\0").unwrap();
    assert!(message().contains("it is UTF-16"));
    std::fs::write(&path, b"; fine\n\xff\xfe").unwrap();
    assert!(message().ends_with("mine.rules:2: this line is not UTF-8 text"));
    std::fs::write(&path, b"; Latin-1: caf\xe9\n(rule log-exp (log (exp ?x)) ?x)").unwrap();
    assert_eq!(RuleFile::read(&path).unwrap().reports().len(), 1);
}

#[test]
fn the_manuals_rules_pass_their_check() {
    let manual = include_str!("../../../docs/rules.md");
    let example = manual.split("```lisp").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(checked(example).catalogue().len(), example.matches("(rule ").count());
}
