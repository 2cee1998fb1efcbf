#![no_main]

use sparsegg::explore::Exploration;
use sparsegg::{DType, Description, GradientRequest, Options, Program, Result, TensorType};
use sparsegg_fuzz::check_message;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let program = match Program::parse(text) {
        Ok(program) => program,
        Err(error) => return check_message(&error),
    };
    let printed = program.to_string();
    let reparsed = match Program::parse(&printed) {
        Ok(reparsed) => reparsed,
        Err(error) => return assert_past_a_limit(&error, &printed),
    };
    assert_eq!(reparsed.to_string(), printed);
    assert!(reparsed.inputs().eq(program.inputs()) && reparsed.outputs().eq(program.outputs()), "{printed}");

    let terms = checked_terms(&program).inspect_err(check_message).ok();
    assert_eq!(checked_terms(&reparsed).ok(), terms, "{printed}");

    let by: Vec<String> =
        program.inputs().filter(|name| dtype(name).name().contains(['f', 'c'])).map(String::from).collect();
    if by.is_empty() {
        return;
    }
    let sparse = by.iter().filter(|name| name.starts_with('A')).cloned().collect();
    let gradient = match program.gradient(&GradientRequest { by, sparse, ..Default::default() }) {
        Ok(gradient) => gradient,
        // Only its sizes are used.
        Err(error) if error.to_string().starts_with("the program reads no input") => return,
        Err(error) => return assert_past_a_limit(&error, &printed),
    };
    // Seeds may not have the shapes that are assumed here.
    if let Err(error) = checked_terms(&gradient.program)
        && terms.is_some()
        && gradient.seeds.is_empty()
    {
        assert_past_a_limit(&error, &gradient.program.to_string());
    }
});

/// The only reason to refuse a program that sparsegg wrote.
fn assert_past_a_limit(error: &sparsegg::Error, text: &str) {
    assert!(error.to_string().starts_with("more than"), "{error}\n{text}");
}

/// The terms that the optimizer starts from, when every input's axes have length 3.
fn checked_terms(program: &Program) -> Result<Vec<String>> {
    let text = program.to_string();
    let describe =
        |name| Description::assumed(TensorType::dense(&vec![3; rank(&text, name)], dtype(name)), 1);
    let inputs: Vec<_> = program.inputs().map(|name| (name, describe(name))).collect();
    let exploration = Exploration::new(program, &inputs, &Options::new())?;
    Ok(exploration.written().iter().map(ToString::to_string).collect())
}

/// `v_i32` and the like have the type that they name.
fn dtype(name: &str) -> DType {
    name.rsplit('_').next().and_then(DType::named).unwrap_or(DType::F64)
}

/// How many subscripts a name has in a printed program.
fn rank(text: &str, name: &str) -> usize {
    let is_whole =
        |&at: &usize| !text[..at].ends_with(|letter: char| letter.is_alphanumeric() || letter == '_');
    let Some(at) = text.match_indices(&format!("{name}[")).map(|found| found.0).find(is_whole) else {
        return 0;
    };
    let (mut depth, mut rank) = (0, 1);
    for letter in text[at + name.len()..].chars() {
        match letter {
            '[' | '(' => depth += 1,
            ']' if depth == 1 => break,
            ']' | ')' => depth -= 1,
            ',' if depth == 1 => rank += 1,
            _ => {}
        }
    }
    rank.min(64)
}
