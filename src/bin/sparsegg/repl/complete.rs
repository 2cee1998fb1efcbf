//! What Tab offers.

use clap::CommandFactory;
use itertools::Itertools;
use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::{Context, Helper, highlight::Highlighter, hint::Hinter, validate::Validator};
use sparsegg::explore::RuleInfo;

use super::commands::Line;
use crate::source::KINDS;

pub struct Completion {
    /// The session's inputs and statements.
    names: Vec<String>,
    /// Rules and their groups.
    rules: Vec<String>,
    files: FilenameCompleter,
}

impl Completion {
    pub fn new(names: Vec<String>, rules: Vec<RuleInfo>) -> Completion {
        let rules = rules.into_iter().flat_map(|rule| [rule.group.into(), rule.name]).collect();
        Completion { names, rules, files: FilenameCompleter::new() }
    }

    /// The words that can stand at the end of a line, where that word starts, and whether a path can too.
    fn choices(&self, line: &str) -> (usize, Vec<String>, bool) {
        let start_after = |is_break: &dyn Fn(char) -> bool| line.trim_end_matches(|c| !is_break(c)).len();
        let Some(command) = line.trim_start().strip_prefix(':') else {
            return (start_after(&|c| !c.is_alphanumeric() && c != '_'), self.names.clone(), false);
        };
        let (mut grammar, start) = (Line::command(), start_after(&|c| c.is_whitespace() || c == '='));
        grammar.build();
        let commands = grammar.get_subcommands().map(|command| command.get_name().to_string());
        let Some((command, _)) = command.split_once(char::is_whitespace) else {
            return (line.len() - command.len(), commands.collect(), false);
        };
        let (before, word) = line.split_at(start);
        let words = match command {
            _ if word.starts_with('-') => {
                let flags =
                    grammar.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
                flags.filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect()
            }
            "rules" | "disable" | "enable" => self.rules.clone(),
            "use" => Vec::new(),
            "help" => commands.collect(),
            "load" if before.ends_with('=') => KINDS.map(|(kind, _)| format!("{kind}:")).into(),
            _ if before.ends_with('=') => Vec::new(),
            _ => self.names.clone(),
        };
        (start, words, before.ends_with('=') || command == "use")
    }
}

impl Completer for Completion {
    type Candidate = Pair;

    fn complete(&self, line: &str, cursor: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let (start, words, takes_path) = self.choices(&line[..cursor]);
        let fitting =
            words.into_iter().filter(|word| word.starts_with(&line[start..cursor])).sorted().dedup();
        let mut pairs = fitting.map(|word| Pair { display: word.clone(), replacement: word }).collect_vec();
        if takes_path {
            let (path_start, paths) = self.files.complete_path(line, cursor)?;
            if path_start != start {
                return Ok((path_start, paths));
            }
            pairs.extend(paths);
        }
        Ok((start, pairs))
    }
}

impl Hinter for Completion {
    type Hint = String;
}
impl Highlighter for Completion {}
impl Validator for Completion {}
impl Helper for Completion {}

#[cfg(test)]
mod tests {
    use super::*;

    fn offers(line: &str) -> Vec<String> {
        let history = rustyline::history::MemHistory::new();
        let completion = Completion::new(vec!["weights".into(), "x".into()], sparsegg::explore::catalogue());
        let (start, pairs) = completion.complete(line, line.len(), &Context::new(&history)).unwrap();
        pairs.into_iter().map(|pair| format!("{}{}", &line[..start], pair.replacement)).collect()
    }

    #[test]
    fn completes_commands_flags_names_and_paths() {
        assert_eq!(offers(":ex"), [":explain"]);
        assert_eq!(offers(":explain --run"), [":explain --runners-up"]);
        assert_eq!(offers("é[i] = 2*we"), ["é[i] = 2*weights"]);
        assert_eq!(offers(":disable order kern"), [":disable order kernels"]);
        assert_eq!(offers(":load A=pow"), [":load A=power-law:"]);
        assert_eq!(offers(":load A=Cargo.t"), [":load A=Cargo.toml"]);
    }
}
