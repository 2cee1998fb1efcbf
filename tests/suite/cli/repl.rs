//! `repl`, fed a script.

use super::{Shell, assert_has};

#[test]
fn a_session_loads_computes_explains_and_saves() {
    let shell = Shell::new();
    let script = "
        :load A=examples/data/graph.mtx -f A=csc
        d[i] = A[i,j]      # degrees
        s = d[i]
        d[i] = 2 * A[i,j]
        s
        :save d=d.npy
        :disable kernels
        :explain s --stats
        :enable
        :drop s
        :list
        :quit
        never[i] = read[i]";
    let ended = shell.feed("repl -i big=shape:1M", script);
    assert_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""));
    let shown =
        ["A: 10×10 f64 csc, 26 entries", "s = 26 ", "s = 52 ", "rules: kernels", "by default", "rules: none"];
    assert_has(&ended.stdout, &shown);
    assert!(ended.stdout.ends_with("26 entries\nd[i] = 2 * A[i,j]\n"), "{}", ended.stdout);
    assert_eq!(shell.values("d.npy")[0], 6.0);
}

#[test]
fn a_statement_on_a_description_shows_its_plan() {
    assert_has(&Shell::new().feed("repl -i x=shape:1G", "s = x[i]").stdout, &["only described", "estimated"]);
}

#[test]
fn a_script_stops_at_its_first_mistake() {
    let shell = Shell::new();
    for (script, words) in [
        ("y[i] = x[i]", ":load x=FILE"),
        (":explain", "no program yet"),
        (":explian", "explain"),
        (":disable nothing", "`nothing`"),
        (":enable kernels", "not disabled"),
        (":load 'A", "closing quote"),
        ("a = 1\nb = a\na = b", "before it is assigned"),
    ] {
        let ended = shell.feed("repl", &format!("{script}\nlater = 1"));
        assert_eq!((ended.code, ended.stdout.contains("later")), (Some(1), false), "{script}");
        assert_has(&ended.stderr, &[words]);
    }
}
