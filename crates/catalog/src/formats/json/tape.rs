//! Parsed JSON in two flat buffers, so that a value costs no allocation. Numbers stay as they were written.

use jiter::{Jiter, JiterError, JsonError, JsonErrorType, Peek};

const DEEPEST_NEST: usize = 128;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Null,
    Scalar,
    Array,
    Object,
}

struct Token {
    kind: Kind,
    /// Where its key and its own text start in the tape's text.
    key: usize,
    text: usize,
    /// Where a scalar's text ends. For a nest, the token after its last member.
    end: usize,
}

#[derive(Default)]
pub(super) struct Tape {
    text: String,
    /// Each nest comes before its members.
    tokens: Vec<Token>,
}

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    tape: &'a Tape,
    at: usize,
}

impl Tape {
    pub fn clear(&mut self) {
        self.text.clear();
        self.tokens.clear();
    }

    /// Adds the value at the start of `json`, and returns its length. After an error the tape is as it was.
    pub fn parse(&mut self, json: &[u8]) -> Result<usize, JiterError> {
        let (text, tokens) = (self.text.len(), self.tokens.len());
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        self.add(&mut parser, text, 0).map(|()| parser.current_index()).inspect_err(|_| {
            self.text.truncate(text);
            self.tokens.truncate(tokens);
        })
    }

    fn add(&mut self, parser: &mut Jiter, key: usize, depth: usize) -> Result<(), JiterError> {
        let (first, at) = (parser.peek()?, self.tokens.len());
        let start = parser.current_index();
        if depth > DEEPEST_NEST {
            return Err(JsonError { error_type: JsonErrorType::RecursionLimitExceeded, index: start }.into());
        }
        self.tokens.push(Token { kind: Kind::Null, key, text: self.text.len(), end: 0 });
        (self.tokens[at].kind, self.tokens[at].end) = match first {
            Peek::Object => {
                let mut next = parser.known_object()?;
                while let Some(name) = next {
                    let key = self.text.len();
                    self.text.push_str(name);
                    self.add(parser, key, depth + 1)?;
                    next = parser.next_key()?;
                }
                (Kind::Object, self.tokens.len())
            }
            Peek::Array => {
                let mut next = parser.known_array()?;
                while next.is_some() {
                    self.add(parser, self.text.len(), depth + 1)?;
                    next = parser.array_step()?;
                }
                (Kind::Array, self.tokens.len())
            }
            Peek::String => {
                self.text.push_str(parser.known_str()?);
                (Kind::Scalar, self.text.len())
            }
            _ => {
                parser.known_skip(first)?;
                match parser.slice_to_current(start) {
                    // Python writes the last three, which JSON lacks.
                    b"null" | b"NaN" | b"Infinity" | b"-Infinity" => (Kind::Null, 0),
                    word => {
                        self.text.extend(word.iter().map(|byte| char::from(byte & 0x7f)));
                        (Kind::Scalar, self.text.len())
                    }
                }
            }
        };
        Ok(())
    }

    /// The values that were parsed, in order.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        self.between(0, self.tokens.len())
    }

    fn between(&self, mut at: usize, end: usize) -> impl Iterator<Item = Value<'_>> {
        std::iter::from_fn(move || {
            let value = (at < end).then_some(Value { tape: self, at })?;
            at = value.after();
            Some(value)
        })
    }
}

impl<'a> Value<'a> {
    fn token(self) -> &'a Token {
        &self.tape.tokens[self.at]
    }

    fn after(self) -> usize {
        if let Kind::Array | Kind::Object = self.kind() { self.token().end } else { self.at + 1 }
    }

    pub fn kind(self) -> Kind {
        self.token().kind
    }

    /// Its key, if it is a member of an object.
    pub fn key(self) -> &'a str {
        &self.tape.text[self.token().key..self.token().text]
    }

    pub fn scalar(self) -> Option<&'a str> {
        (self.kind() == Kind::Scalar).then(|| &self.tape.text[self.token().text..self.token().end])
    }

    /// What an array or an object holds.
    pub fn members(self) -> impl Iterator<Item = Self> {
        self.tape.between(self.at + 1, self.after())
    }

    /// Null, or an object without keys.
    pub fn is_empty(self) -> bool {
        matches!(self.kind(), Kind::Null | Kind::Object) && self.members().next().is_none()
    }

    /// An array, or an object whose keys are row numbers, as pandas writes a column.
    pub fn is_list(self) -> bool {
        let is_numbered = || !self.is_empty() && self.members().all(|member| member.row().is_some());
        self.kind() == Kind::Array || self.kind() == Kind::Object && is_numbered()
    }

    pub fn row(self) -> Option<u64> {
        self.key().parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// That is how a record which goes on in the next read is told from a damaged one.
    #[test]
    fn a_record_that_is_cut_anywhere_fails_at_its_end() {
        let record =
            r#"{"é\u00e9": [-1.5e+3, 0, true, false, null, NaN, -Infinity], "b": {"c": "\ud83d\ude00 \" 星"} }"#;
        let mut tape = Tape::default();
        for length in 0..record.len() {
            let error = tape.parse(&record.as_bytes()[..length]).unwrap_err();
            assert!(error.index >= length, "{error}, of {length} bytes");
        }
        assert_eq!(tape.parse(record.as_bytes()), Ok(record.len()));
        let [object] = tape.values().collect::<Vec<_>>()[..] else { panic!("a failure left a value") };
        let list = object.members().next().unwrap();
        let cells: Vec<_> = list.members().map(Value::scalar).collect();
        assert_eq!(list.key(), "éé");
        assert_eq!(cells, [Some("-1.5e+3"), Some("0"), Some("true"), Some("false"), None, None, None]);
    }
}
