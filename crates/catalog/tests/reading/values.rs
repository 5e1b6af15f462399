//! Ids and kept columns keep every digit.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Date32Array, Decimal128Array, Float32Array, Float64Array, Int16Array, Int64Array,
    RecordBatch, StringArray, TimestampMillisecondArray, UInt64Array,
};
use lcembed_catalog::{Error, Input, InputFault, PlainTable, ReadOptions, Reader, needed_columns};

use crate::support::*;

fn array(cells: impl arrow_array::Array + 'static) -> ArrayRef {
    Arc::new(cells)
}

fn keeping_x() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.keep = vec!["x".to_owned()];
    options
}

/// The ids, and the column `x`.
fn kept(inputs: &[Input]) -> Result<(ArrayRef, ArrayRef), Error> {
    let chunk = Reader::open(inputs, &Arc::new(keeping_x()))?.next_chunk(100)?.unwrap();
    Ok((chunk.ids()?, chunk.kept()?.remove(0)))
}

fn table(ids: ArrayRef, x: ArrayRef) -> RecordBatch {
    let ones = array(Float64Array::from(vec![17.0; x.len()]));
    RecordBatch::try_from_iter([("id", ids), ("mjd", ones.clone()), ("y", x.clone()), ("mag", ones), ("x", x)]).unwrap()
}

fn held(ids: &[i64], x: ArrayRef) -> Input {
    let batch = table(array(Int64Array::from(ids.to_vec())), x);
    Input::from_table("table", batch.schema(), vec![batch])
}

#[test]
fn text_gets_the_type_that_holds_every_cell() {
    const LARGE: i64 = 1_234_567_890_123_456_789;
    let cases = [
        (["1234567890123456789", "1234567890123456788", "-1.0"], array(Int64Array::from(vec![LARGE, LARGE - 1, -1]))),
        (
            ["1234567890123456789", "0.5", "NA"],
            array(StringArray::from(vec![Some("1234567890123456789"), Some("0.5"), None])),
        ),
        (["1", "-1.0", ""], array(Float64Array::from(vec![Some(1.0), Some(-1.0), None]))),
        (["007", "7", "8"], array(StringArray::from(vec!["007", "7", "8"]))),
    ];
    for (cells, expected) in cases {
        let rows: String = cells.iter().enumerate().map(|(id, cell)| format!("{id},1,17,{cell}\n")).collect();
        let inputs = file("in.csv", "id,mjd,mag,x\n".to_owned() + &rows);
        assert_eq!(&kept(&inputs).unwrap().1, &expected);
        assert_eq!(&PlainTable::read(&inputs[..1], &ReadOptions::default(), &["x"]).unwrap().columns["x"], &expected);
    }
}

#[test]
fn typed_cells_come_back_as_they_were_also_from_scattered_rows() {
    let columns = [
        array(Int16Array::from(vec![None, Some(2), Some(-3)])),
        array(UInt64Array::from(vec![None, Some(u64::MAX), Some(1)])),
        array(Float32Array::from(vec![None, Some(0.1), Some(f32::MIN_POSITIVE)])),
        array(BooleanArray::from(vec![None, Some(true), Some(false)])),
        array(StringArray::from(vec![None, Some("7"), Some("NA")])),
        array(Date32Array::from(vec![None, Some(1), Some(20_000)])),
        array(TimestampMillisecondArray::from(vec![None, Some(1), Some(i64::MAX)]).with_timezone("UTC")),
        array(Decimal128Array::from(vec![None, Some(1), Some(10i128.pow(30) + 1)])),
    ];
    for cells in columns {
        assert_eq!(&kept(&[held(&[1, 2, 3], cells.clone())]).unwrap().1, &cells);
        // The first object's cell is in its second piece.
        let filled = kept(&[held(&[1, 2, 1], cells.clone())]).unwrap().1;
        assert_eq!([filled.slice(0, 1), filled.slice(1, 1)], [cells.slice(2, 1), cells.slice(1, 1)]);
    }
}

#[test]
fn inputs_of_different_types_round_nothing() {
    let large = held(&[1], array(Int64Array::from(vec![(1 << 53) + 1])));
    let found = kept(&[large.clone(), held(&[2], array(Float64Array::from(vec![0.5])))]).unwrap().1;
    assert_eq!(&found, &array(StringArray::from(vec!["9007199254740993", "0.5"])));
    let result = kept(&[large, held(&[2], array(Date32Array::from(vec![1])))]);
    assert_fails(result, InputFault::Invalid, &["`x` is Date32 here but Int64"]);
}

#[test]
fn an_integer_id_is_the_same_object_in_text_and_in_a_typed_table() {
    let [text] = file("in.csv", "id,mjd,mag,x\n7,1,17,1\n007,1,17,2\n");
    let (ids, _) = kept(&[held(&[7], array(Int64Array::from(vec![1]))), text]).unwrap();
    assert_eq!(&ids, &array(StringArray::from(vec!["7", "007"])));
}

#[test]
fn only_the_planned_columns_are_needed() {
    let ones = array(Int64Array::from(vec![1]));
    assert_eq!(needed_columns(table(ones.clone(), ones).schema(), &keeping_x()).unwrap(), [0, 1, 3, 4]);
}

#[test]
fn one_bad_observation_is_dropped_wherever_it_stands_among_good_ones() {
    let bad = [
        (",17,0.1", "missing time or value"),
        ("59000,inf,0.1", "missing time or value"),
        ("59000,99.9,0.1", "sentinel magnitude"),
        ("59000,-99,0.1", "sentinel magnitude"),
        ("59000,17,99.999", "sentinel error"),
        ("0,0,0", "padding"),
        ("0,17,0.1", "sentinel time"),
    ];
    for (row, reason) in bad {
        for at in [0, 1, 126, 127, 128, 256, 258] {
            let mut rows = vec!["59000.5,17.25,0.02"; 259];
            rows[at] = row;
            let report = read(&file("in.csv", format!("mjd,mag,magerr\n{}\n", rows.join("\n")))).unwrap().report;
            assert_eq!((report.kept(), report.dropped.get(reason)), (258, Some(&1)), "{row} at {at}");
        }
    }
}
