//! Inputs past a limit, or cut short.

use std::sync::Arc;

use arrow_array::types::Float64Type;
use arrow_array::{ArrayRef, Int64Array, ListArray, RecordBatch};
use arrow_ipc::writer::{FileWriter, StreamWriter};
use lcembed_catalog::{InputFault, ReadOptions, Reader};
use parquet::arrow::ArrowWriter;
use parquet::basic::Encoding;
use parquet::file::properties::WriterProperties;

use crate::support::*;

fn at_most(points: usize) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.limits.points = points;
    options
}

#[test]
fn a_long_object_is_refused_before_its_observations_are_read() {
    let rows = vec![(1, "g", 59_000.0, 17.0); 30_000];
    let unnamed = batch(&rows).project(&[2, 3]).unwrap();
    for bytes in [csv(&rows).into_bytes(), parquet_of(&batch(&rows), 7000), parquet_of(&unnamed, 7000)] {
        let inputs = file("in", bytes);
        assert_fails(Reader::open(&inputs, &Arc::new(at_most(29_999))), InputFault::OverLimit, &["30000 points"]);
        assert_eq!(read_on(2, &inputs, &at_most(30_000)).unwrap().report.kept(), 30_000);
    }
}

#[test]
fn one_long_row_among_short_ones_is_found_in_the_levels() {
    let lengths = [3, 0, 1, 9, 5000, 2, 40];
    let list = |value: f64| -> ArrayRef {
        Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(
            lengths.map(|count| Some(vec![Some(value); count])),
        ))
    };
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(0..7));
    let nested = RecordBatch::try_from_iter([("id", ids), ("mjd", list(59_000.0)), ("mag", list(17.0))]).unwrap();
    let inputs = file("in.parquet", parquet_of(&nested, 100));
    assert_fails(read_on(1, &inputs, &at_most(4999)), InputFault::OverLimit, &["5000 points in one row"]);
    assert_eq!(read_on(1, &inputs, &at_most(5000)).unwrap().report.kept(), 5055);
}

#[test]
fn columns_nested_too_deeply_are_refused() {
    // In Thrift's compact form: version 1, and a list of 20,001 schema elements, each the only child of the last.
    let (group, leaf) = (b"\x35\x02\x18\x01a\x15\x02\x00", b"\x15\x0a\x25\x02\x18\x01a\x00");
    let footer = [&b"\x15\x02\x19\xfc\xa1\x9c\x01"[..], &group.repeat(20_000), leaf, b"\x16\x00\x19\x0c\x00"].concat();
    let bytes = [&b"PAR1"[..], &footer, &(footer.len() as u32).to_le_bytes(), b"PAR1"].concat();
    assert_fails(read(&file("in.parquet", bytes)), InputFault::OverLimit, &["20000 levels", "limit is 64"]);
}

#[test]
fn delta_encoded_text_is_read_unless_it_declares_too_many_lengths() {
    let rows = batch(&(0..300).map(|at| (1, ["g", "zr", "i"][at % 3], 59_000.0, 17.0)).collect::<Vec<_>>());
    for (encoding, lists) in [(Encoding::DELTA_LENGTH_BYTE_ARRAY, 1), (Encoding::DELTA_BYTE_ARRAY, 2)] {
        let properties = WriterProperties::builder().set_dictionary_enabled(false);
        let properties = properties.set_column_encoding("band".into(), encoding).build();
        let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties)).unwrap();
        writer.write(&rows).unwrap();
        let mut bytes = writer.into_inner().unwrap();
        assert_eq!(read(&file("in.parquet", bytes.clone())).unwrap().curves.len(), 3);
        // Blocks of 128 values in 4 miniblocks, and then the count of 300.
        let headers: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(b"\x80\x01\x04\xac\x02")).collect();
        assert_eq!(headers.len(), lists);
        bytes[headers[lists - 1] + 3..][..7].copy_from_slice(b"\xff\xff\xff\xff\xff\xff\x7f");
        assert_fails(read(&file("in.parquet", bytes)), InputFault::Corrupt, &["lengths in a page"]);
    }
}

#[test]
fn an_arrow_file_with_a_batch_longer_than_itself_is_refused() {
    let rows = batch(&[(1, "g", 59_000.0, 17.0)]);
    let mut writer = FileWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(&rows).unwrap();
    let mut bytes = writer.into_inner().unwrap();
    assert_eq!(read(&file("in.arrow", bytes.clone())).unwrap().curves.len(), 1);
    let end = bytes.len() - 10;
    let start = end - u32::from_le_bytes(*bytes[end..].first_chunk().unwrap()) as usize;
    let block = arrow_ipc::root_as_footer(&bytes[start..end]).unwrap().recordBatches().unwrap().get(0).0;
    // A block ends with the length of its body, in eight bytes.
    let at = (start..end).find(|&at| bytes[at..].starts_with(&block)).unwrap();
    bytes[at + 20] = 1;
    assert_fails(read(&file("in.arrow", bytes)), InputFault::Corrupt, &["longer than the file"]);
}

#[test]
fn band_labels_have_a_limit() {
    let table = |labels: usize| {
        "id,band,mjd,mag\n".to_owned()
            + &(0..labels).map(|at| format!("{},b{at},1,17\n", at / 50_000)).collect::<String>()
    };
    assert_eq!(read(&file("in.csv", table(65_535))).unwrap().curves.len(), 65_535);
    assert_fails(read(&file("in.csv", table(65_536))), InputFault::OverLimit, &["65535 band labels"]);
}

#[test]
fn an_arrow_stream_that_is_cut_is_never_read_in_silence() {
    let rows = batch(&[(1, "g", 59_000.0, 17.0)]);
    let mut writer = StreamWriter::try_new(Vec::new(), &rows.schema()).unwrap();
    writer.write(&rows).unwrap();
    let second = writer.get_ref().len();
    writer.write(&rows).unwrap();
    let bytes = writer.into_inner().unwrap();
    assert!(read(&file("in.arrows", bytes.clone())).unwrap().report.warnings.is_empty());
    for cut in second..bytes.len() {
        let result = read_on(1, &file("in.arrows", &bytes[..cut]), &ReadOptions::default());
        if cut == second || cut == bytes.len() - 8 {
            assert!(result.err().unwrap().to_string().contains("may be cut short"));
        } else {
            assert_fails(result, InputFault::Corrupt, &["truncated"]);
        }
    }
}
