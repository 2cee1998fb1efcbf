//! Output. Colour and progress appear only on a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::time::Duration;

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use serde::Serialize;

use crate::failure::{Failure, Outcome};

pub const BOLD: Style = Style::new().bold();
const ALARM: Style = AnsiColor::Red.on_default().bold();

/// Work that ends sooner shows no progress.
const QUICK: Duration = Duration::from_millis(400);

/// Writes to standard output. A reader that has closed the pipe is no failure: files are still written.
pub fn write_stdout(bytes: &[u8]) -> Outcome {
    match anstream::stdout().write_all(bytes) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(Failure::Stdout(error)),
        _ => Ok(()),
    }
}

/// Prints in the alternate, coloured form. The stream drops the colours where they are not wanted.
pub fn print(text: impl Display) -> Outcome {
    write_stdout(format!("{text:#}\n").as_bytes())
}

pub fn format_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("all keys are strings")
}

pub fn print_json(value: &impl Serialize) -> Outcome {
    print(format_json(value))
}

pub fn complain(failure: &Failure) {
    // There is nowhere left to report a failure of standard error.
    _ = writeln!(anstream::stderr(), "{ALARM}error:{ALARM:#} {failure}");
}

/// Does some work, with a line that says what and for how long.
pub fn with_progress<T>(what: impl Display, work: impl FnOnce() -> T) -> T {
    let what = what.to_string();
    let line = move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        if state.elapsed() > QUICK {
            _ = write!(out, "{what}… {:.1} s", state.elapsed().as_secs_f64());
        }
    };
    let style = ProgressStyle::with_template("{line}").expect("it is valid").with_key("line", line);
    let bar = ProgressBar::new_spinner().with_style(style);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    let result = work();
    bar.finish_and_clear();
    result
}
