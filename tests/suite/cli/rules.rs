//! `rules`, `--rules` and `equal`.

use super::{Shell, assert_has};

const SOUND: &str = "(rule log-exp (log (exp ?x)) ?x)\n";
const UNSOUND: &str = "(rule drop-abs (abs ?x) ?x)\n";

#[test]
fn the_list_can_be_narrowed() {
    let shell = Shell::new();
    assert_eq!(shell.ok("rules"), shell.ok("rules list"));
    assert_has(
        &shell.ok("rules list flatten"),
        &["flatten (group order", "(rule flatten ", "when: ", "example: "],
    );
    let kernels = shell.json("rules list kernels");
    assert!(
        kernels.as_array().unwrap().iter().all(|rule| rule["group"] == "kernels") && kernels[1].is_object()
    );
    shell.refuses(1, "rules list nothing", &["`nothing`"]);
}

#[test]
fn a_check_reports_every_rule() {
    let shell = Shell::new();
    shell.write("sound.rules", SOUND);
    assert_has(&shell.ok("rules check sound.rules"), &["log-exp: passed"]);
    assert!(shell.json("rules check sound.rules")[0]["counterexample"].is_null());
    shell.write("mixed.rules", [UNSOUND, SOUND].concat());
    let ended = shell.feed("rules check mixed.rules", "");
    assert_eq!(ended.code, Some(1));
    assert_has(&ended.stdout, &["drop-abs: unsound", "log-exp: passed"]);
    assert_has(&ended.stderr, &["mixed.rules:1", "Counterexample", "?x"]);
    shell.write("broken.rules", "\n(rule open (abs ?x)");
    shell.refuses(1, "rules check broken.rules", &["broken.rules:2"]);
}

#[test]
fn only_sound_rules_reach_the_optimizer() {
    let shell = Shell::new();
    shell.write("sound.rules", SOUND);
    shell.write("unsound.rules", UNSOUND);
    let explain = "explain 'y[i] = 2 * log(exp(x[i]))' -i x=shape:1M --rules sound.rules --derivation";
    assert_has(&shell.ok(explain), &["y[i] = 2 * x[i]", "log-exp", "by default"]);
    assert!(!shell.ok(&format!("{explain} --disable user")).contains("log-exp"));
    shell.refuses(
        1,
        "run 'y[i] = abs(x[i])' -i x=dense:3 --rules unsound.rules -o y=y.npy",
        &["`drop-abs` is unsound"],
    );
    assert!(!shell.path("y.npy").exists());
    let session =
        shell.feed("repl -i x=dense:3", ":use sound.rules\ny[i] = log(exp(x[i]))\n:step 9\n:rules").stdout;
    assert_has(&session, &["round 1 (algebra)", "log-exp ×1", "saturated", "user: log-exp"]);
}

#[test]
fn equal_exits_with_zero_only_for_a_proof() {
    let shell = Shell::new();
    let proof = shell
        .json("equal 's = A[i,j] * x[j]' 'c[j] = A[i,j]; s = c[j] * x[j]' -i A=shape:9x9:20 -i x=shape:9");
    assert!(proof["equal"]["steps"][0]["rule"].is_string(), "{proof}");
    for (second, words) in [("abs(sum[i](x[i]))", "not equal"), ("sum[i](max(x[i], -x[i]))", "undecided")] {
        let ended = shell.feed(&format!("equal 's = sum[i](abs(x[i]))' 's = {second}' -i x=shape:9"), "");
        assert_eq!((ended.code, ended.stderr.as_str()), (Some(1), ""));
        assert_has(&ended.stdout, &[words]);
    }
    shell.refuses(1, "equal s=x s=y -i x=1", &["input `y`"]);
}
