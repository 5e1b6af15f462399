//! What a schema lets a few bytes of a file grow to.

use std::collections::HashMap;

use serde_json::Value;

/// What decoding one value of a type may take. A null takes one byte of the file, but the room of a whole value.
#[derive(Clone, Copy, Default)]
pub(super) struct Cost {
    /// Its fields, once named types are written out, which may double them at every level.
    pub fields: usize,
    /// The bytes that one value fills in memory, besides its arrays' items.
    pub width: usize,
    /// The greatest `width` of a nullable value within it, and of one within an array.
    pub null_width: usize,
    pub null_item_width: usize,
    /// Whether a value takes at least one byte of the file.
    takes_bytes: bool,
    /// Whether it has an array whose items take none. A few bytes could then stand for billions of items.
    pub has_free_items: bool,
}

impl Cost {
    const SCALAR: Self =
        Self { fields: 0, width: 8, null_width: 0, null_item_width: 0, takes_bytes: true, has_free_items: false };

    fn and(self, other: Self) -> Self {
        Self {
            fields: self.fields.saturating_add(other.fields),
            width: self.width.saturating_add(other.width),
            null_width: self.null_width.max(other.null_width),
            null_item_width: self.null_item_width.max(other.null_item_width),
            takes_bytes: self.takes_bytes || other.takes_bytes,
            has_free_items: self.has_free_items || other.has_free_items,
        }
    }

    pub fn of<'a>(schema: &'a Value, named: &mut HashMap<&'a str, Self>) -> Self {
        let short = |name: &'a str| name.rsplit('.').next().unwrap_or(name);
        let keys = match schema {
            Value::String(name) if name == "null" => return Self::default(),
            Value::String(name) => return named.get(short(name)).copied().unwrap_or(Self::SCALAR),
            Value::Array(union) => {
                let all = union.iter().fold(Self::SCALAR, |sum, part| sum.and(Self::of(part, named)));
                return Self { null_width: all.width.max(all.null_width), ..all };
            }
            _ => schema,
        };
        let cost = match keys["type"].as_str() {
            Some("record" | "error") => {
                let fields = keys["fields"].as_array().map_or(&[][..], Vec::as_slice);
                let own = Self { fields: fields.len(), ..Self::default() };
                fields.iter().fold(own, |sum, field| sum.and(Self::of(&field["type"], named)))
            }
            Some(kind @ ("array" | "map")) => {
                let item = Self::of(&keys[if kind == "map" { "values" } else { "items" }], named);
                let has_free_items = item.has_free_items || kind == "array" && !item.takes_bytes;
                return Self { width: 8, null_item_width: item.null_width, takes_bytes: true, has_free_items, ..item };
            }
            Some("fixed") => {
                let width = keys["size"].as_u64().unwrap_or(0) as usize;
                Self { width, takes_bytes: width > 0, ..Self::default() }
            }
            Some("enum") => Self::SCALAR,
            _ => return keys.get("type").map_or(Self::SCALAR, |inner| Self::of(inner, named)),
        };
        if let Some(name) = keys["name"].as_str() {
            // Types in different namespaces may share a short name. The worse of them counts.
            let known = named.entry(short(name)).or_insert(cost);
            *known = Self {
                fields: known.fields.max(cost.fields),
                width: known.width.max(cost.width),
                takes_bytes: known.takes_bytes && cost.takes_bytes,
                ..known.and(cost)
            };
        }
        cost
    }
}
