//! Values that take more than `FromStr`. Each is a `value_parser` for clap, with a twin in [`de`](super::de).

/// Any number but NaN and the infinities.
pub fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("give a number")
}

/// A number above zero, which may be infinite.
pub fn positive(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| *number > 0.0).ok_or("give a positive number")
}

/// One name of a list, trimmed.
pub fn label(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("a name in the list is empty")
}

/// `512M`, `1.5GiB` or `4096`, in powers of 1024.
pub fn size(text: &str) -> Result<usize, &'static str> {
    const ADVICE: &str = "give a size such as 512M or 2G";
    let upper = text.to_ascii_uppercase();
    let (number, unit) = upper.split_at(upper.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(upper.len()));
    let prefix = unit.trim_end_matches('B').trim_end_matches('I');
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == prefix).ok_or(ADVICE)?;
    let bytes = number.trim().parse::<f64>().map_err(|_| ADVICE)? * 1024f64.powi(power as i32);
    if bytes >= 1.0 { Ok(bytes as usize) } else { Err(ADVICE) }
}
