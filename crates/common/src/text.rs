//! Users' text, made safe for a terminal or short enough for a file name.

/// `text` with its control characters escaped, so that it cannot start a line, a column or a terminal's command.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() { shown.extend(character.escape_default()) } else { shown.push(character) }
    }
    shown
}

/// The start of `text`, [`printable`], to quote in a message.
pub fn escaped(text: &str) -> String {
    const MAX_CHARACTERS: usize = 60;
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// A hash of `text`, which is the same in every version.
pub fn digest(text: &str) -> String {
    format!("{:016x}", twox_hash::XxHash64::oneshot(0, text.as_bytes()))
}

/// `name` if it has at most `bytes` bytes; else its start, and a digest that keeps it apart from other names.
pub fn shortened(name: &str, bytes: usize) -> String {
    if name.len() <= bytes {
        return name.to_owned();
    }
    let digest = digest(name);
    format!("{}-{digest}", &name[..name.floor_char_boundary(bytes - digest.len() - 1)])
}
