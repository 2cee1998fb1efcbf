//! The limits of docs/limits.md from both sides, under caps on memory and processor time.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use itertools::Itertools;

use super::{Shell, assert_has};

const BANNER: &str = "%%MatrixMarket matrix coordinate real general\n";

/// The memory is mostly for the executable and its threads' stacks, and the time for an unoptimized build.
fn capped() -> Shell {
    Shell { caps: &["-v 600000", "-t 60"], ..Shell::new() }
}

/// A refusal that needs no real work.
fn hurried() -> Shell {
    Shell { caps: &["-v 600000", "-t 5"], ..Shell::new() }
}

fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// A gzip file that expands to `start` and then `millions` million bytes of `repeated`.
fn expanding(start: &str, repeated: &str, millions: usize) -> Vec<u8> {
    let member = |text: &str| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    [member(start), member(&repeated.repeat(1_000_000 / repeated.len())).repeat(millions)].concat()
}

#[test]
fn a_five_billion_square_matrix_takes_room_for_its_entries_alone() {
    let shell = hurried();
    shell.write(
        "a.mtx",
        format!("{BANNER}5000000000 5000000000 2\n1 4999999999 2\n4999999999 5000000000 3\n"),
    );
    for step in ["a.mtx a.npz -f coo", "a.npz a.tns.gz -f dcsc", "a.tns.gz b.mtx"] {
        shell.ok(&format!("convert {step}"));
    }
    let entries = |program: &str| {
        shell.ok(&format!("run {program} -i A=b.mtx -o C=c.tns"));
        shell.read("c.tns").lines().skip(1).join("; ")
    };
    assert_eq!(entries("C[i,k]=A[i,j]*A[j,k]"), "1 5000000000 6.0");
    assert_eq!(
        entries("C[i,j]=A[i,j]+A[j,i]"),
        "1 4999999999 2.0; 4999999999 1 2.0; 4999999999 5000000000 3.0; 5000000000 4999999999 3.0"
    );
    assert_eq!(entries("C[j]=A[i,j] -f C=compressed"), "4999999999 2.0; 5000000000 3.0");
    assert_eq!(entries("'d[i]=A[i,j]; C=max[i](d[i])'"), "3.0");
    shell.refuses(1, "convert a.mtx a.npy", &["a.npy", "needs 200.0 EB"]);
    shell.refuses(1, "convert a.mtx c.mtx -f csr", &["`csr crd=64` needs 20.0 GB"]);
}

#[test]
fn what_cannot_fit_is_refused_before_it_is_computed() {
    let shell = hurried();
    for (arguments, words) in [
        ("C[i,j]=x[i]*x[j] -i x=dense:1M", "`C`, a 1000000×1000000 tensor"),
        ("'M[i,j]=exp(x[i]*x[j]); s=M[i,j]*M[j,k]*M[k,i]' -i x=dense:1M", "`M`, a 1000000×1000000 tensor"),
        ("C[i,k]=A[i,j]*A[k,j] -i A=uniform:200kx1:200k", "`C`, a 200000×200000 tensor"),
        ("y[i:9223372036854775807]=1", "takes 73.8 EB"),
        ("y[i:9223372036854775808]=1", "64 bits"),
        ("s=x[i] -i x=dense:1T", "needs 8.0 TB"),
        ("s=x[i] -i x=uniform:9223372036854775808:1", "at most 9223372036854775807"),
        ("s=1 --threads 1025", "from 1 to 1024"),
    ] {
        shell.refuses(1, &format!("run {arguments}"), &[words]);
    }
    assert_eq!(shell.ok("run 's=sum[i](x[i]!=0)' -i x=uniform:9223372036854775807:3"), "s = 3 (i64)\n");
}

#[test]
fn many_threads_under_a_memory_limit_give_a_result_or_an_error() {
    let arguments =
        "run 'C[i,k] = A[i,j] * A[j,k]; s = max[i,k](C[i,k]); output C, s' -i A=uniform:20kx20k:150k";
    let expected = Shell::new().ok(arguments);
    for (caps, threads) in
        [(&["-v 200000"], 64), (&["-v 500000"], 1024), (&["-v 1200000"], 64), (&["-d 90000"], 1024)]
    {
        let ended = Shell { caps, ..Shell::new() }.feed(&format!("{arguments} --threads {threads}"), "");
        if ended.code == Some(0) {
            assert_eq!(ended.stdout, expected);
        } else {
            assert_eq!(ended.code, Some(1), "{caps:?}: {}", ended.stderr);
            assert_has(&ended.stderr, &["error: ", "memory"]);
        }
    }
}

#[test]
fn a_header_that_lies_is_refused() {
    let shell = hurried();
    let archive = |count: &str| {
        let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        let shape = npy("|i1", "2,", &[2, 2]);
        for (name, bytes) in
            [("format", npy("|S3", "", b"coo")), ("shape", shape), ("data", npy("<f8", count, &[]))]
        {
            zip.start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(&bytes).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    for (name, contents, words) in [
        ("a.mtx", format!("{BANNER}9 9 9000000000000\n1 1 1\n").into(), "that its header promises needs"),
        ("a.mtx", format!("{BANNER}9 9 10000000\n1 1 1\n").into(), "ends after 1 of the 10000000"),
        ("a.mtx", format!("{BANNER}9 9 1\n1 1 1\n2 2 2\n").into(), "more entries than the 1"),
        ("a.tns", "2 9000000000000\n9 9\n1 1 1\n".into(), "that its header promises needs"),
        ("a.npy", npy("<f8", "1000000, 1000000", &[0; 8]), "too short for the shape"),
        ("a.npy", b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(), "its header claims 4294967295 bytes"),
        ("a.npz", archive("9000000000000,"), "too short for the shape"),
    ] {
        shell.write(name, contents);
        shell.refuses(1, &format!("convert {name} b.tns"), &[name, words]);
    }
}

#[test]
fn a_file_that_expands_hugely_is_refused_early() {
    let shell = capped();
    let sized = |entries: u64| format!("{BANNER}9 9 {entries}\n");
    for (name, contents, words) in [
        ("a.mtx.gz", expanding(&sized(1), "1 1 1\n", 2000), "more entries than the 1"),
        ("a.mtx.gz", expanding(&sized(333_332_000), "1 1 1\n", 2000), "that its header promises needs"),
        ("a.mtx.gz", expanding(&sized(1), "1", 2000), "a line of more than 67108864 bytes"),
        (
            "a.mtx.gz",
            expanding(BANNER, &format!("%{}\n", "-".repeat(9998)), 2000),
            "its header has more than",
        ),
        ("a.tns.gz", expanding("", "1 ", 8), "over 100 fields"),
        ("a.tns.gz", expanding("", &format!("{}1\n", "1 ".repeat(49)), 2000), "reading its first"),
    ] {
        shell.write(name, contents);
        shell.refuses(1, &format!("convert {name} b.tns"), &[name, words]);
    }
}

#[test]
fn endless_text_is_refused() {
    let shell = hurried();
    shell.refuses(1, "run /dev/zero", &["at most 4194304 bytes"]);
    shell.refuses(1, "rules check /dev/zero", &["at most 1048576 bytes"]);
    let script = shell.command("repl").stdin(std::fs::File::open("/dev/zero").unwrap()).output().unwrap();
    assert_has(&String::from_utf8_lossy(&script.stderr), &["at most 4194304 bytes"]);
    shell.refuses(1, &format!("run s=x -i x=1 -f x={}", "c".repeat(4097)), &["more than 4096 bytes"]);
}

/// The program of size `most` gives the value, and the next larger one is refused in these words.
#[track_caller]
fn assert_limit(most: usize, program: impl Fn(usize) -> String, value: f64, words: &str) {
    let shell = capped();
    shell.write("x.tns", "1 0.5\n");
    shell.write("below.sg", program(most));
    shell.ok("run below.sg -i x=x.tns -f x=dense -o s=s.npy");
    assert_eq!(shell.values("s.npy"), [value], "{words}");
    shell.write("past.sg", program(most + 1));
    shell.refuses(1, "run past.sg -i x=x.tns", &["past.sg", words]);
}

fn indices(count: usize) -> String {
    (0..count).map(|number| format!("i{number}:1")).join(",")
}

#[test]
fn programs_run_up_to_each_limit_on_their_shape() {
    let nested = |depth: usize| format!("s = {}x[0]{}", "abs(".repeat(depth - 1), ")".repeat(depth - 1));
    assert_limit(200, nested, 0.5, "200 levels of nesting");
    let tall = |height: usize| {
        let step = format!("{})", " + x[0]".repeat(16));
        format!(
            "s = {}x[0]{}{}",
            "(".repeat(height / 16),
            step.repeat(height / 16),
            " + x[0]".repeat(height % 16)
        )
    };
    assert_limit(512, tall, 256.5, "512 operations");
    assert_limit(128, |count| format!("s = sum[{}](x[0])", indices(count)), 0.5, "128 indices");
    assert_limit(32, |rank| format!("s[{}] = x[0]", indices(rank)), 0.5, "32 axes");
}

#[test]
fn programs_run_up_to_each_limit_on_their_length() {
    assert_limit(256, |bytes| format!("{0} = x[0]; s = {0}", "n".repeat(bytes)), 0.5, "256 bytes in a name");
    assert_limit(4 << 20, |bytes| format!("s = x[0] #{}", "-".repeat(bytes - 10)), 0.5, "4194304 bytes");
    assert_limit(200_000, |count| format!("s = x[0]{}", " * 1".repeat(count - 2)), 0.5, "200000 operands");
    let chain = |count: usize| {
        let links = (1..count - 1).map(|link| format!("t{link} = abs(t{})\n", link - 1)).join("");
        format!("t0 = x[0]\n{links}s = t{}", count - 2)
    };
    assert_limit(10_000, chain, 0.5, "10000 statements");
}

/// tests/suite/rules/files.rs goes past these.
#[test]
fn rules_are_checked_up_to_each_limit() {
    let shell = capped();
    let variables = (0..16).map(|number| format!("?x{number}")).join(" ");
    let sides = [
        format!("{}?x{} (abs ?x)", "(abs ".repeat(31), ")".repeat(31)),
        format!("(max{}) ?x", " ?x".repeat(250)),
        format!("(max {variables} ?x0) (max {variables})"),
        "(max (a b c d e f) (abs (abs ?x))) (max (a b c d e f) (abs ?x))".into(),
    ];
    shell.write("a.rules", sides.iter().map(|sides| format!("(rule a {sides})")).join("\n"));
    assert_eq!(shell.ok("rules check a.rules").matches("passed").count(), sides.len());
}

#[test]
fn a_file_may_have_64_axes() {
    let shell = hurried();
    shell.write("a.tns", format!("{}7\n", "2 ".repeat(64)));
    shell.ok("convert a.tns a.npz");
    shell.ok("convert a.npz b.tns");
    assert!(shell.read("b.tns").ends_with(&format!("\n{}7.0\n", "2 ".repeat(64))));
    shell.write("a.tns", format!("{}7\n", "2 ".repeat(65)));
    shell.refuses(1, "convert a.tns a.npz", &["64 axes"]);
}
