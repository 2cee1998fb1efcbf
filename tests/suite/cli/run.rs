//! `run`, `convert`, `grad`, and the habits that all commands share.

use serde_json::json;

use super::{Shell, assert_has};

const GRAPH: &str = "-i A=examples/data/graph.mtx";
const DEGREES: [f64; 10] = [3.0, 3.0, 3.0, 4.0, 2.0, 2.0, 3.0, 2.0, 3.0, 1.0];

/// Runs the command that an example gives in its opening comment.
fn example(shell: &Shell, name: &str, more: &str) -> String {
    let text = shell.read(&format!("examples/{name}.sg"));
    let command = text.lines().find_map(|line| line.strip_prefix("#   sparsegg ")).unwrap();
    shell.ok(&format!("{command} {more}"))
}

#[test]
fn examples_give_their_known_answers() {
    let shell = Shell::new();
    assert_has(&example(&shell, "triangles", ""), &["triangles = 5 (f64)", "3  3  3  3  0  0  1  1  …"]);
    assert_has(&example(&shell, "paths", ""), &["fill inf", "[0,2]  7\n", "[1,3]  5.5\n"]);
    example(&shell, "pagerank", "-o next=next.npy");
    assert!((shell.values("next.npy").iter().sum::<f64>() - 1.0).abs() < 1e-12);
    // The last node has one neighbour, and so takes its row of V.
    example(&shell, "attention", "-o H=h.npy");
    shell.ok("run 'W[i,j] = V[i,j]' -i V=dense:10x4 -o W=v.npy");
    assert_eq!(shell.values("h.npy")[36..], shell.values("v.npy")[32..36]);
}

#[test]
fn results_go_to_files_of_every_kind() {
    let shell = Shell::new();
    for file in ["y.npy", "y.mtx", "y.tns.gz"] {
        assert_eq!(shell.ok(&format!("run 'y[i] = A[i,j]' {GRAPH} -o y={file} --threads 2")), "");
        assert_eq!(shell.values(file), DEGREES);
    }
    // The Matrix Market file is 10×1, and serves as a vector in a vector's format.
    assert_eq!(shell.ok("run 's = y[i]' -i y=y.mtx -f y=compressed"), "s = 26 (f64)\n");
    assert_eq!(shell.json(&format!("run 'B[i,j] = A[i,j]' {GRAPH} -f B=csc -o B=b.npz"))[0]["format"], "csc");
    assert_eq!(shell.values("b.npz"), shell.values("examples/data/graph.mtx"));
}

#[test]
fn a_fill_applies_before_a_format_so_that_zeros_stay() {
    let shell = Shell::new();
    shell.write("w.mtx", "%%MatrixMarket matrix array real general\n2 2\ninf\n0\n4\ninf\n");
    shell.ok("convert w.mtx w.npy");
    let shown = shell.ok("run 'V[i,j] = W[i,j]' -i W=w.npy -f W=csr --fill W=inf");
    assert_eq!(shown, "V: 2×2 f64 csr, 2 entries, fill inf\n  [0,1]  4\n  [1,0]  0\n");
}

#[test]
fn bare_numbers_take_the_other_operands_type_unless_given_one() {
    let shell = Shell::new();
    let dtype = |flags: &str| {
        shell.json(&format!("run 'y[i] = a * x[i]' -i x=dense:3 -t x=f32 {flags}"))[0]["dtype"].clone()
    };
    assert_eq!([dtype("-i a=-0.5"), dtype("-i a=2j"), dtype("-i a=2 -t a=f64")], ["f32", "c64", "f64"]);
    let previews = shell.json("run 's = a + 1; t = b' -i a=2 -i b=-inf");
    assert_eq!(
        [&previews[0]["first"][0]["value"], &previews[1]["first"][0]["value"]],
        [&json!(3), &json!("-inf")]
    );
}

#[test]
fn previews_are_short_at_every_shape() {
    let shell = Shell::new();
    let preview = |left: &str, shape: &str| shell.ok(&format!("run 'y[{left}] = x[{left}]' -i x={shape}"));
    assert_eq!(preview("i,j", "dense:0x5"), "y: 0×5 f64 dense\n");
    assert_eq!(preview("i,j", "dense:5x0"), "y: 5×0 f64 dense\n");
    assert_eq!(preview("i,j", "stencil:2 -f y=dense"), "y: 2×2 f64 dense\n   2  -1\n  -1   2\n");
    for (left, source) in [("i,j", "dense:99x99"), ("i,j,k", "dense:2x2x2"), ("i,j", "stencil:99")] {
        let shown = preview(left, source);
        assert!(shown.ends_with("⋮\n") && shown.lines().count() <= 10, "{shown}");
    }
}

#[test]
fn generators_follow_their_seed_or_their_name() {
    let shell = Shell::new();
    let differ =
        |a: &str, b: &str| shell.ok(&format!("run 's = any[i,j](A[i,j] != B[i,j])' -i A={a} -i B={b}"));
    for source in ["dense:9x9", "uniform:9x9:20", "power-law:9x9:20"] {
        assert_eq!(differ(source, source), "s = true (bool)\n");
        assert_eq!(differ(&format!("{source}:seed=1"), &format!("{source}:seed=1")), "s = false (bool)\n");
    }
}

#[test]
fn a_generated_matrix_takes_room_for_its_entries_alone() {
    assert_eq!(Shell::new().ok("run 's = sum[i,j](A[i,j] != 0)' -i A=uniform:1Tx1T:5"), "s = 5 (i64)\n");
}

#[test]
fn names_are_checked_before_any_file_is_read() {
    let shell = Shell::new();
    let refuses = |flags: &str, words| {
        shell.refuses(1, &format!("run 'y[i] = A[i,j] * x[j]' -i A=absent.mtx {flags}"), words)
    };
    refuses("-i z=1 -o w=w.npy", &["input `x`", "-i x=FILE"]);
    refuses("-i x=1 -i z=1", &["no input named `z`"]);
    refuses("-i x=1 -i x=2", &["`x` is given twice"]);
    refuses("-i x=1 -o Y=y.npy", &["no output named `Y`", "`y`"]);
    refuses("-i x=1 -o y=y.csv", &["y.csv", "extension"]);
    refuses("-i x=1 -o y=absent/y.npy", &["absent/y.npy"]);
    refuses("-i x=1 -f y=crs", &["`y`", "crs"]);
    refuses("-i x=1 --fill y=1", &["no input named `y`"]);
    refuses("-i x=1 --fill A=much", &["`A`", "much"]);
    refuses("-i x=1 -t x=float", &["float", "f32"]);
    refuses("-i x=uniform:5", &["uniform:SHAPE:ENTRIES"]);
    refuses("-i x=1 --disable nothing", &["`nothing`", "kernels"]);
    refuses("-i x=1 --threads 0", &["threads"]);
    refuses("-i x=1", &["`A`", "absent.mtx"]);
}

#[test]
fn mistakes_name_their_file_and_leave_no_output() {
    let shell = Shell::new();
    shell.write("bad.sg", "# Two lines\ny[i] = A[i,j] *\n");
    shell.refuses(1, "run bad.sg", &["--> bad.sg:2:"]);
    shell.refuses(1, "run absent.sg", &["cannot read absent.sg"]);
    shell.refuses(
        1,
        "run examples/pagerank.sg -i A=stencil:4 -i r=dense:5 -i d=1",
        &["pagerank.sg:", "size 4"],
    );
    shell.refuses(1, "run 's = x[i]' -i x=shape:5", &["`x` is only described"]);
    shell.refuses(
        1,
        "explain 's = x[i]' -i x=shape:5:2 -t x=i32 --fill x=inf",
        &["i32 cannot have the fill"],
    );
    shell.refuses(1, "run 's = A[i,j]' -i A=dense:4x4 -f A=2:4", &["`A`", "does not fit"]);
    // The second result has too many axes for its file.
    shell.write("y.npy", "old");
    shell.refuses(
        1,
        "run 'y[i] = x[i]; T[i,j,k] = x[i] * x[j] * x[k]' -i x=dense:2 -o y=y.npy -o T=t.mtx",
        &["t.mtx"],
    );
    assert_eq!(
        (shell.read("y.npy").as_str(), std::fs::read_dir(shell.path("")).unwrap().count()),
        ("old", 3)
    );
}

#[test]
fn a_program_file_reads_however_it_was_saved() {
    let shell = Shell::new();
    for (start, end) in [(&b"\xef\xbb\xbf"[..], "\r\n"), (b"# Latin-1: caf\xe9", "\r"), (b"\xc2\xa0", " \n")]
    {
        shell.write("good.sg", [start, ["", "a = 2 # two", "s = a + 1"].join(end).as_bytes()].concat());
        assert_eq!(shell.ok("run good.sg"), "s = 3 (i64)\n");
        shell.write("bad.sg", [start, ["", "a = 2", "s = a \u{2212} 1"].join(end).as_bytes()].concat());
        shell.refuses(1, "run bad.sg", &["--> bad.sg:3:7", "write a minus sign as `-`"]);
    }
    shell.write("bad.sg", b"caf\xe9 = 1");
    shell.refuses(1, "run bad.sg", &["bad.sg:1:4", "save the file as UTF-8"]);
    shell.write("bad.sg", b"\xff\xfes\0=\x001\0");
    shell.refuses(1, "run bad.sg", &["bad.sg: it is UTF-16"]);
}

#[test]
fn wrong_usage_exits_with_two() {
    let shell = Shell::new();
    for arguments in
        ["", "walk", "run", "run s=1 -i x", "run s=1 --threads many", "run s=1 --device tpu", "convert a.mtx"]
    {
        shell.refuses(2, arguments, &["help"]);
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let shell = Shell::new();
    for arguments in ["run s=1", "explain s=1 --json", "completions bash", "grad s=x", "--help"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = shell.command(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]), "{arguments}");
    }
}

#[test]
fn colour_is_for_terminals_and_completions_know_the_flags() {
    let shell = Shell::new();
    assert!(!shell.ok("explain s=1").contains('\x1b'));
    let forced =
        shell.command("explain s=1").env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR").output().unwrap();
    assert!(forced.stdout.contains(&0x1b));
    assert_has(&shell.ok("completions zsh"), &["--runners-up", "convert"]);
}

#[test]
fn convert_changes_kind_format_and_type() {
    let shell = Shell::new();
    shell.ok("convert examples/data/graph.mtx a.npy --dtype f32");
    shell.ok("convert a.npy a.npz --format csr");
    let read = sparsegg::io::read(shell.path("a.npz")).unwrap();
    assert_eq!((read.format().to_string(), read.dtype().name(), read.stored()), ("csr".into(), "f32", 26));
    shell.write("short.mtx", "%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 1\n");
    shell.refuses(1, "convert short.mtx short.npy", &["short.mtx"]);
    assert!(!shell.path("short.npy").exists());
}

#[test]
fn a_printed_gradient_runs() {
    let shell = Shell::new();
    shell.write("gradient.sg", shell.ok("grad 's = A[i,j] * x[j]' --by x"));
    shell.ok(&format!("run gradient.sg {GRAPH} -i x=dense:10 -o dx=dx.npy"));
    assert_eq!(shell.values("dx.npy"), DEGREES);
    assert_eq!(shell.json("grad 'y[i] = exp(x[i])'")["seeds"], json!({ "y": "y_seed" }));
    shell.refuses(1, "grad 's = x[i]' --by z", &["`z`"]);
}

#[test]
fn grad_leaves_out_an_input_that_only_gives_a_size() {
    let printed = Shell::new().feed("grad 's = sum[i](x[i]^2) / size(z, 0)'", "").stdout;
    assert!(printed.starts_with("# dx is the gradient by x\n") && !printed.contains("dz"), "{printed}");
}
