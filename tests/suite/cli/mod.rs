//! The `sparsegg` command, run as a user would.

mod docs;
mod explain;
#[cfg(target_os = "linux")]
mod limits;
mod repl;
mod report;
mod rules;
mod run;
#[cfg(target_os = "linux")]
mod stopping;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use itertools::Itertools;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_sparsegg");

/// A folder of its own to run commands in, with a copy of `examples/`.
struct Shell {
    folder: TempDir,
    /// The options of `ulimit` that commands run under.
    caps: &'static [&'static str],
}

/// How a command ended.
#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir(to).unwrap();
    for path in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() { copy_folder(&path, &copy) } else { _ = std::fs::copy(&path, copy).unwrap() }
    }
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Shell {
    fn new() -> Shell {
        let shell = Shell { folder: TempDir::new().unwrap(), caps: &[] };
        copy_folder(&in_project("examples"), &shell.path("examples"));
        shell
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    fn values(&self, name: &str) -> Vec<f64> {
        sparsegg::io::read(self.path(name)).unwrap().to_vec().unwrap()
    }

    /// `arguments` are quoted as for a shell.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(if self.caps.is_empty() { BINARY } else { "sh" });
        if !self.caps.is_empty() {
            let caps = self.caps.iter().map(|cap| format!("ulimit {cap}")).join(" && ");
            command.args(["-c", &format!(r#"{caps} && exec "$0" "$@""#), BINARY]);
        }
        command.args(shlex::split(arguments).unwrap()).current_dir(self.folder.path());
        command.env("RAYON_NUM_THREADS", "1").env_remove("CLICOLOR_FORCE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn feed(&self, arguments: &str, input: &str) -> Ended {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ended { code: output.status.code(), stdout, stderr }
    }

    /// The output of a command that must succeed in silence.
    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        let ended = self.feed(arguments, "");
        assert_eq!((ended.code, ended.stderr.as_str()), (Some(0), ""), "{arguments}");
        ended.stdout
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> serde_json::Value {
        serde_json::from_str(&self.ok(&format!("{arguments} --json"))).unwrap()
    }

    /// Checks that a command exits with `code`, prints nothing, and complains in these words.
    #[track_caller]
    fn refuses(&self, code: i32, arguments: &str, words: &[&str]) {
        let ended = self.feed(arguments, "");
        assert_eq!((ended.code, ended.stdout.as_str()), (Some(code), ""), "{arguments}: {}", ended.stderr);
        assert_has(&ended.stderr, words);
        assert!(ended.stderr.len() < 2000, "{}", ended.stderr);
    }
}

#[track_caller]
fn assert_has(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "`{word}` is not in:\n{text}");
    }
}
