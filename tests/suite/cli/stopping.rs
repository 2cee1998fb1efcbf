//! Commands that fail or are stopped partway.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Child;

use itertools::Itertools;
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;

use super::{Shell, assert_has};

/// Hours of work.
const ENDLESS: &str = "s = sum[i:9000000,j:9000000](sin(i + sqrt(j + x)))";

impl Shell {
    fn temporary_files(&self) -> usize {
        let names = std::fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name());
        names.filter(|name| name.to_string_lossy().starts_with(".sparsegg-")).count()
    }
}

/// Sends the signal once the child, which must not end before, is `ready`.
fn signal_when(child: &mut Child, signal: Signal, ready: impl Fn() -> bool) {
    while !ready() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    kill(Pid::from_raw(child.id() as i32), signal).unwrap();
}

/// A process's time in user mode, in hundredths of a second.
fn ticks(process: u32) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    status.split(' ').nth(13).unwrap().parse().unwrap()
}

#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_files() {
    let shell = Shell { caps: &["-f 16"], ..Shell::new() };
    for file in ["y.mtx", "y.tns.gz", "y.npy", "y.npz"] {
        [file, "s.npy"].iter().for_each(|name| shell.write(name, "old"));
        let ended =
            shell.feed(&format!("run 's = 1; y[i] = x[i]' -i x=dense:20k -o s=s.npy -o y={file}"), "");
        let line = ended.stderr.lines().exactly_one().unwrap();
        assert!(
            line.starts_with(&format!("error: cannot write {file}: ")) && line.contains("too large"),
            "{line}"
        );
        assert_eq!((ended.code, shell.temporary_files()), (Some(1), 0));
        assert_eq!([shell.read(file), shell.read("s.npy")], ["old", "old"]);
    }
}

#[test]
fn a_signal_during_a_write_leaves_the_old_files() {
    let shell = Shell::new();
    for (signal, file, left) in
        [(Signal::SIGINT, "y.npz", 0), (Signal::SIGTERM, "y.mtx.gz", 0), (Signal::SIGKILL, "y.tns", 2)]
    {
        [file, "s.npy"].iter().for_each(|name| shell.write(name, "old"));
        let arguments = format!("run 's = 1; y[i:20000000] = sqrt(i)' -o s=s.npy -o y={file}");
        let mut child = shell.command(&arguments).spawn().unwrap();
        signal_when(&mut child, signal, || shell.temporary_files() == 2);
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.signal(), &output.stderr[..]), (Some(signal as i32), &b""[..]));
        assert_eq!([shell.read(file), shell.read("s.npy")], ["old", "old"]);
        assert_eq!(shell.temporary_files(), left);
    }
}

#[test]
fn a_failure_to_print_leaves_the_old_files() {
    let shell = Shell::new();
    for (arguments, script) in [
        ("run 's = 1; t = 2' -o s=old.npy -o t=new.npy --json", ""),
        ("explain s=1 --html old.npy --dot new.npy", ""),
        ("repl", "s = 1\n:save s=new.npy\n"),
    ] {
        shell.write("old.npy", "old");
        shell.write("script", script);
        let mut command = shell.command(arguments);
        command.stdin(File::open(shell.path("script")).unwrap());
        let output = command.stdout(File::options().write(true).open("/dev/full").unwrap()).output().unwrap();
        assert_has(&String::from_utf8_lossy(&output.stderr), &["cannot write to standard output"]);
        assert_eq!((output.status.code(), shell.read("old.npy").as_str()), (Some(1), "old"), "{arguments}");
        assert_eq!((shell.path("new.npy").exists(), shell.temporary_files()), (false, 0), "{arguments}");
    }
}

#[test]
fn a_closed_pipe_loses_no_file() {
    let shell = Shell::new();
    shell.write("script", "s = 1.5\n:save s=saved.npy\n");
    for (arguments, file) in [("run s=1.5 -o s=s.npy --json", "s.npy"), ("repl", "saved.npy")] {
        let (_, writer) = std::io::pipe().unwrap();
        let script = File::open(shell.path("script")).unwrap();
        assert!(shell.command(arguments).stdin(script).stdout(writer).status().unwrap().success());
        assert_eq!(shell.values(file), [1.5]);
    }
}

#[test]
fn a_signal_ends_a_command_whose_reader_is_stalled() {
    let shell = Shell::new();
    // The previews are longer than a pipe's buffer.
    let program = (0..40).map(|number| format!("y{number}[i:8,j:8] = i + {number} * j")).join("; ");
    let mut child = shell.command(&format!("run '{program}' -o y0=y.npy --json")).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    signal_when(&mut child, Signal::SIGTERM, || true);
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGTERM as i32));
    assert_eq!((shell.path("y.npy").exists(), shell.temporary_files()), (false, 0));
}

#[test]
fn an_output_that_cannot_be_written_is_rejected_before_the_run() {
    let shell = Shell { caps: &["-t 30"], ..Shell::new() };
    let sparse = "-i A=uniform:1Gx1G:5";
    for (statement, options, words) in [
        ("t = s", "-o t=t.npz".into(), "cannot hold a single number"),
        ("t = s", "-o t=t.npz --constant x".into(), "cannot hold a single number"),
        ("T[i:2,j:2,k:2] = s", "-o T=t.mtx.gz".into(), "cannot hold a tensor of rank 3"),
        ("B[i,j] = 2 * A[i,j]", format!("{sparse} -o B=b.npy"), "needs 8.0 EB"),
        ("B[i,j] = exp(A[i,j])", format!("{sparse} -f B=dcsr -o B=b.tns"), "the fill is 1"),
        ("t = 1", "-o s=t.npy -o t=./t.npy".into(), "another output goes to the same file"),
    ] {
        shell.refuses(1, &format!("run '{ENDLESS}; {statement}' -i x=1 {options}"), &[words]);
    }
    shell.refuses(
        1,
        &format!("explain '{ENDLESS}' -i x=1 --analyze --html absent/a.html"),
        &["absent/a.html"],
    );
}

#[test]
fn ctrl_c_ends_a_long_run() {
    let shell = Shell { caps: &["-t 30"], ..Shell::new() };
    let mut command = shell.command(&format!("run '{ENDLESS}' -i x=1 -o s=s.npy"));
    // SAFETY: `signal` may be called after a fork. Tests that a script starts in the background ignore SIGINT.
    unsafe { command.pre_exec(|| Ok(signal(Signal::SIGINT, SigHandler::SigDfl).map(drop)?)) };
    let mut child = command.spawn().unwrap();
    let process = child.id();
    signal_when(&mut child, Signal::SIGINT, || ticks(process) > 20);
    assert_eq!(child.wait().unwrap().signal(), Some(Signal::SIGINT as i32));
    assert_eq!((shell.path("s.npy").exists(), shell.temporary_files()), (false, 0));
}

#[test]
fn ctrl_c_returns_to_the_prompt() {
    let shell = Shell { caps: &["-t 30"], ..Shell::new() };
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = shell.command("repl -i x=1");
    let mut child =
        command.stdin(terminal.slave).env("TERM", "dumb").env("SPARSEGG_HISTORY", "").spawn().unwrap();
    let (process, mut keyboard) = (child.id(), File::from(terminal.master));
    let mut screen = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);

    writeln!(keyboard, "a = 2").unwrap();
    assert!(screen.any(|line| line.ends_with("a = 2 (i64)")));
    let idle = ticks(process);
    writeln!(keyboard, "{ENDLESS}").unwrap();
    signal_when(&mut child, Signal::SIGINT, || ticks(process) > idle + 20);
    writeln!(keyboard, "b = a + 1\n:quit").unwrap();
    assert!(screen.any(|line| line.ends_with("b = 3 (i64)")));
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b"error: interrupted\n"[..]));
}
