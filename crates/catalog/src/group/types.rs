//! The types that the id and the kept columns get in the output.

use arrow_schema::DataType;

use crate::ReadOptions;
use crate::extract::Object;
use crate::plan::{Column, Plan};

/// The id and the `--keep` columns of the output, each with a type that holds every input's values exactly.
#[derive(Clone, Debug)]
pub struct ObjectColumns {
    pub(crate) id: DataType,
    pub(crate) kept: Vec<(String, DataType)>,
}

/// The type that text spells. `007` and `+7` would not survive as integers.
fn spelt_type(text: &str) -> DataType {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let is_padded = digits.len() > 1 && digits.starts_with('0') && digits.as_bytes()[1].is_ascii_digit();
    if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
        match (text.parse::<i64>(), text.parse::<u64>()) {
            _ if is_padded || text == "-0" => DataType::Utf8,
            (Ok(_), _) => DataType::Int64,
            (_, Ok(_)) => DataType::UInt64,
            _ => DataType::Utf8,
        }
    } else if !is_padded && text.parse::<f64>().is_ok() {
        DataType::Float64
    } else {
        DataType::Utf8
    }
}

fn widen(known: &mut DataType, other: &DataType, may_round: bool) {
    let is_narrow = |kind: &DataType| kind.is_integer() && *kind != DataType::UInt64;
    let is_real = |kind: &DataType| is_narrow(kind) || kind.is_floating();
    *known = match (&*known, other) {
        (a, b) if a == b || b.is_null() => return,
        (DataType::Null, other) => other.clone(),
        (a, b) if is_narrow(a) && is_narrow(b) => DataType::Int64,
        (a, b) if may_round && is_real(a) && is_real(b) => DataType::Float64,
        _ => DataType::Utf8,
    };
}

impl ObjectColumns {
    pub(super) fn new(options: &ReadOptions) -> Self {
        let id = if options.text_ids { DataType::Utf8 } else { DataType::Null };
        Self { id, kept: options.keep.iter().map(|name| (name.clone(), DataType::Null)).collect() }
    }

    fn declared(column: &Column) -> &DataType {
        match &column.data_type {
            _ if column.is_untyped => &DataType::Null,
            DataType::FixedSizeBinary(_) | DataType::LargeUtf8 | DataType::Utf8View => &DataType::Utf8,
            kind => kind,
        }
    }

    pub(super) fn see_file(&mut self, plan: &Plan) {
        widen(&mut self.id, Self::declared(&plan.id), false);
        for ((_, kind), column) in self.kept.iter_mut().zip(&plan.keep) {
            widen(kind, Self::declared(column), true);
        }
    }

    pub(super) fn see_object(&mut self, plan: &Plan, object: &Object) {
        if plan.id.is_untyped {
            let kind = spelt_type(&object.id);
            widen(&mut self.id, if kind.is_integer() { &kind } else { &DataType::Utf8 }, false);
        }
        for (((_, kind), column), cell) in self.kept.iter_mut().zip(&plan.keep).zip(&object.fields) {
            if let Some(cell) = cell.as_ref().filter(|_| column.is_untyped) {
                widen(kind, &spelt_type(cell), true);
            }
        }
    }

    /// Columns in which nothing was seen are text.
    pub(super) fn settled(mut self) -> Self {
        let kinds = self.kept.iter_mut().map(|(_, kind)| kind).chain([&mut self.id]);
        kinds.filter(|kind| kind.is_null()).for_each(|kind| *kind = DataType::Utf8);
        self
    }
}
