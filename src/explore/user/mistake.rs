/// A mistake in a rule, and the word to look for to find its line.
pub struct Mistake {
    pub word: String,
    pub cause: String,
}

pub fn mistake<T>(word: &str, cause: impl Into<String>) -> Result<T, Mistake> {
    Err(Mistake { word: word.into(), cause: cause.into() })
}
