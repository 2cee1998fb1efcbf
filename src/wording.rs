//! What error messages do with users' words.

/// One line of about `most` characters at most. A longer text loses its middle.
pub fn abridged(text: &str, most: usize) -> String {
    let shown = |letter: char| if letter.is_control() { ' ' } else { letter };
    let length = text.chars().count();
    if length <= most {
        return text.chars().map(shown).collect();
    }
    let (start, end) = (text.chars().take(most / 2), text.chars().skip(length - most / 2));
    start.chain(['…']).chain(end).map(shown).collect()
}

/// The candidate that `name` is most likely a misspelling of.
pub fn similar<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<String> {
    // Edit distance is quadratic, and nobody types longer names than this.
    const LONGEST: usize = 64;
    let lowercase = name.to_lowercase();
    let allowed = name.chars().count() / 3;
    (candidates.into_iter().filter(|other| other.len().max(name.len()) <= LONGEST && *other != name))
        .map(|other| (strsim::osa_distance(&lowercase, &other.to_lowercase()), other))
        .filter(|&(distance, _)| distance <= allowed)
        .min()
        .map(|(_, other)| other.to_owned())
}
