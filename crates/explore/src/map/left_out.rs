//! The objects of the table that are not on the map, so that a search can find them and say why.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Control, Error, Source};

/// The most text that the ids outside the sample may take in the page.
const UNSAMPLED_BYTES: usize = 4_000_000;
/// The same for objects with nothing to compare. They have their own limit, so that the others cannot crowd them out.
const UNCOMPARED_BYTES: usize = 1_000_000;
/// The quotes and the comma round an id.
const PUNCTUATION_BYTES: usize = 3;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LeftOut {
    /// All of them, listed or not.
    pub count: u64,
    /// As many ids as fit, under the sentence that explains them.
    ids_by_reason: BTreeMap<String, Vec<String>>,
}

impl LeftOut {
    pub fn find(
        table: &Source,
        is_on_map: &dyn Fn(&str) -> bool,
        is_outside_sample: &dyn Fn(&str) -> bool,
        control: Control<'_>,
    ) -> Result<Self, Error> {
        let has_status = table.column_type("status").is_ok();
        let (mut left_out, mut previous) = (Self::default(), None::<String>);
        let (mut unsampled_room, mut uncompared_room) = (UNSAMPLED_BYTES, UNCOMPARED_BYTES);
        table.for_each_cell(if has_status { "status" } else { "id" }, control, &mut |id, status| {
            if previous.as_deref() == Some(id) || is_on_map(id) {
                return;
            }
            previous = Some(id.to_owned());
            left_out.count += 1;
            if is_outside_sample(id) {
                left_out.list(id, "It is outside the sample that the map shows.", &mut unsampled_room);
            } else if has_status && status != "ok" {
                left_out.list(id, &format!("It has nothing to compare: its status is {status}."), &mut uncompared_room);
            } else {
                left_out.list(id, "It has nothing to compare: it has no usable embedding.", &mut uncompared_room);
            }
        })?;
        Ok(left_out)
    }

    /// Lists `id` if it fits in `room` bytes, and takes them from `room`.
    fn list(&mut self, id: &str, reason: &str, room: &mut usize) {
        let reason_bytes = if self.ids_by_reason.contains_key(reason) { 0 } else { reason.len() };
        if let Some(rest) = room.checked_sub(id.len() + PUNCTUATION_BYTES + reason_bytes) {
            *room = rest;
            self.ids_by_reason.entry(reason.to_owned()).or_default().push(id.to_owned());
        }
    }
}
