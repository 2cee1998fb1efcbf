//! `sparsegg repl`.

mod commands;
mod complete;
mod session;
mod stepping;

use std::io::{BufRead, IsTerminal, Read};
use std::path::PathBuf;

use clap::Parser;
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{CompletionType, Config, Editor};
use signal_hook::consts::SIGINT;

use self::commands::{Command, Line};
use self::complete::Completion;
use self::session::Session;
use crate::args::JobArgs;
use crate::failure::{Failure, Outcome};
use crate::signals::stoppable;
use crate::terminal::{complain, print};

const GREETING: &str =
    "Type a statement such as `y[i] = A[i,j] * x[j]`, or :help. Tab completes, and Ctrl-D leaves.";

/// As long as a program may be.
const LONGEST_LINE: usize = 4 << 20;

pub fn repl(args: JobArgs) -> Outcome {
    let session = Session::new(&args.inputs, args.planning)?;
    if std::io::stdin().is_terminal() { converse(session) } else { follow_script(session) }
}

/// A script stops at its first mistake, since later lines depend on it.
fn follow_script(mut session: Session) -> Outcome {
    loop {
        let (mut line, mut input) = (Vec::new(), std::io::stdin().lock().take(LONGEST_LINE as u64 + 1));
        if input.read_until(b'\n', &mut line).map_err(ReadlineError::from)? > LONGEST_LINE {
            return Err(Failure::LongLine(LONGEST_LINE));
        }
        let text = String::from_utf8_lossy(&line);
        if line.is_empty() || !obey(&mut session, text.trim_start_matches('\u{feff}').trim_end())? {
            return Ok(());
        }
    }
}

fn converse(mut session: Session) -> Outcome {
    let config = Config::builder().completion_type(CompletionType::List).auto_add_history(true).build();
    let mut editor = Editor::<Completion, FileHistory>::with_config(config)?;
    let history = history_file();
    // History is a convenience: the session works without its file.
    _ = history.as_ref().map(|file| editor.load_history(file));
    print(GREETING)?;
    loop {
        editor.set_helper(Some(Completion::new(session.names(), session.rules())));
        let line = match editor.readline("sg> ") {
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            line => line?,
        };
        _ = history.as_ref().map(|file| editor.append_history(file));
        match stoppable(|| obey(&mut session, &line)) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(failure @ Failure::Stdout(_)) => return Err(failure),
            Err(Failure::Stopped(signal)) if signal != SIGINT => return Err(Failure::Stopped(signal)),
            Err(failure) => complain(&failure),
        }
    }
}

fn history_file() -> Option<PathBuf> {
    match std::env::var_os("SPARSEGG_HISTORY") {
        Some(path) => (!path.is_empty()).then(|| path.into()),
        None => Some(std::env::home_dir()?.join(".sparsegg_history")),
    }
}

/// Carries out a line, and tells whether to go on.
fn obey(session: &mut Session, line: &str) -> Outcome<bool> {
    let Some(command) = line.trim_start().strip_prefix(':') else {
        return session.enter(line).map(|()| true);
    };
    let words = shlex::split(command).ok_or_else(|| Failure::spelling(line, "a closing quote"))?;
    match Line::try_parse_from(words) {
        Ok(Line { command: Command::Quit }) => return Ok(false),
        Ok(Line { command }) => session.obey(command)?,
        Err(help) if !help.use_stderr() => print(help.render().ansi().to_string().trim_end())?,
        Err(mistake) => return Err(Failure::Usage(mistake)),
    }
    Ok(true)
}
