//! For `#[serde(deserialize_with)]`. A value is a number, or the text that the command would take, and it goes
//! through the same parser as there. Where the result is `T: From<_>`, the field may be an `Option`.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::parse;

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a text or a number")]
enum Scalar {
    Text(String),
    Unsigned(u64),
    Number(f64),
}

impl Scalar {
    fn into_text(self) -> String {
        match self {
            Self::Text(text) => text,
            Self::Unsigned(number) => number.to_string(),
            Self::Number(number) => number.to_string(),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "give a text or a list of texts")]
enum Scalars {
    One(Scalar),
    Many(Vec<Scalar>),
}

fn texts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    Ok(match Scalars::deserialize(input)? {
        Scalars::One(scalar) => vec![scalar.into_text()],
        Scalars::Many(scalars) => scalars.into_iter().map(Scalar::into_text).collect(),
    })
}

/// One value, read by `parser`.
pub fn with<'de, D: Deserializer<'de>, T, E: Display>(
    input: D,
    parser: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, D::Error> {
    parser(&Scalar::deserialize(input)?.into_text()).map_err(Error::custom)
}

/// One value, read by `FromStr`.
pub fn parsed<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    with(input, str::parse)
}

/// As [`parsed`], for an option that has no default.
pub fn optional<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Option<T>, D::Error> {
    parsed(input).map(Some)
}

/// An option that may be given several times. Commas belong to the values.
pub fn repeated<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Vec<T>, D::Error> {
    texts(input)?.iter().map(|text| text.parse().map_err(Error::custom)).collect()
}

/// A list, or one text with commas. Each item is a [`parse::label`].
pub fn list<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<Vec<T>, D::Error> {
    let item = |text: &str| parse::label(text).map_err(Error::custom)?.parse().map_err(Error::custom);
    texts(input)?.iter().flat_map(|text| text.split(',')).map(item).collect()
}

/// See [`parse::finite`].
pub fn finite<'de, D: Deserializer<'de>, T: From<f64>>(input: D) -> Result<T, D::Error> {
    with(input, parse::finite).map(T::from)
}

/// See [`parse::positive`].
pub fn positive<'de, D: Deserializer<'de>, T: From<f64>>(input: D) -> Result<T, D::Error> {
    with(input, parse::positive).map(T::from)
}

/// See [`parse::size`].
pub fn size<'de, D: Deserializer<'de>, T: From<usize>>(input: D) -> Result<T, D::Error> {
    with(input, parse::size).map(T::from)
}
