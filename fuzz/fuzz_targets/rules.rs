#![no_main]

use sparsegg::explore::RuleFile;
use sparsegg_fuzz::check_message;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let file = match RuleFile::parse("a.rules", text) {
        Ok(file) => file,
        Err(error) => return check_message(&error),
    };
    // A rule's trials take thousands of times longer than parsing it, so few files get them.
    if text.bytes().map(usize::from).sum::<usize>() % 256 != 0 || text.len() > 200 {
        return;
    }
    match file.check() {
        Ok(rules) => {
            let printed: Vec<String> = rules.catalogue().into_iter().map(|rule| rule.identity).collect();
            let reparsed = RuleFile::parse("a.rules", &printed.join("\n")).unwrap();
            assert_eq!(reparsed.reports().len(), file.reports().len());
        }
        Err(error) => assert!(error.to_string().len() < 25_000),
    }
});
