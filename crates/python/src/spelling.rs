//! The options that the library's messages name, as Python's callers know them.

use lcembed_curves::options::spell;

pub fn as_keywords(text: &str) -> String {
    // The reader's messages still name flags.
    let mut pieces = text.split(" --");
    let mut marked = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|letter: char| !letter.is_ascii_lowercase() && letter != '-').unwrap_or(piece.len());
        marked += &format!(" ‹{}›{}", piece[..end].replace('-', "_"), &piece[end..]);
    }
    spell(&marked, keyword)
}

/// For a model's constructor, which has no keyword for its weights.
pub fn as_model_keywords(text: &str) -> String {
    spell(text, |name, value| if name == "weights" { "from_file()".to_owned() } else { keyword(name, value) })
}

fn keyword(name: &str, value: Option<&str>) -> String {
    match value {
        None => format!("`{name}`"),
        Some(number) if number.parse::<f64>().is_ok_and(f64::is_finite) => format!("`{name}={number}`"),
        Some(text) => format!("`{name}={text:?}`"),
    }
}
