//! The options that the library's messages name, as Python's callers know them.

use lcembed_curves::options::spell;

pub fn as_keywords(text: &str) -> String {
    spell(text, keyword)
}

/// For a model's constructor, which has no keyword for its weights.
pub fn as_model_keywords(text: &str) -> String {
    spell(text, |name, value| if name == "weights" { "from_file()".to_owned() } else { keyword(name, value) })
}

fn keyword(name: &str, value: Option<&str>) -> String {
    match value {
        None => format!("`{name}`"),
        Some(number) if number.parse::<f64>().is_ok_and(f64::is_finite) => format!("`{name}`={number}"),
        // A value may come quoted for a shell.
        Some(text) => format!("`{name}`={:?}", text.trim_matches('"')),
    }
}
