//! The result depends on neither the threads, the memory nor how the rows are cut into files.

use std::collections::HashMap;

use lcembed_catalog::{Input, InputFault, ReadOptions, Share};

use crate::support::*;

/// Objects of 1 to 60 observations, and two that are longer than any batch.
fn observations() -> Vec<Observation> {
    let object = |id: i64| {
        let count = if id % 1000 == 500 { 70_000 } else { 1 + id * 37 % 60 };
        (0..count).map(move |at| {
            let band = ["g", "r", "zr"][((id + at * at) % 3) as usize];
            (id * 7919 % 2003, band, 59_000.0 + (at * 31 % 997) as f64 / 7.0, 17.0 + ((id + at) % 101) as f64 / 99.0)
        })
    };
    (0..2000).flat_map(object).collect()
}

/// Objects by first appearance, bands likewise within each, and points as they come.
fn expected(rows: &[Observation]) -> Vec<Found> {
    let (mut objects, mut numbers) = (Vec::<Vec<Found>>::new(), HashMap::new());
    for &(id, band, time, value) in rows {
        let number = *numbers.entry(id).or_insert(objects.len());
        objects.resize(objects.len().max(number + 1), Vec::new());
        let curves = &mut objects[number];
        if curves.iter().all(|curve| curve.band.as_deref() != Some(band)) {
            curves.push(Found { id: id.to_string(), band: Some(band.to_owned()), time: Vec::new(), value: Vec::new() });
        }
        let curve = curves.iter_mut().find(|curve| curve.band.as_deref() == Some(band)).unwrap();
        curve.time.push(time);
        curve.value.push(value);
    }
    objects.concat()
}

fn assert_alike(rows: &[Observation], memories: [usize; 2]) {
    let pieces = rows.chunks(7001).enumerate().flat_map(|(number, rows)| match number % 2 {
        0 => file("piece.csv", csv(rows)),
        _ => file("piece.parquet", parquet_of(&batch(rows), 999)),
    });
    let forms: [Vec<Input>; 3] = [
        file("all.csv", csv(rows)).into(),
        file("all.parquet", parquet_of(&batch(rows), 77_777)).into(),
        pieces.collect(),
    ];
    let (expected, mut first) = (expected(rows), None);
    for inputs in &forms {
        for (threads, memory) in [1, 4].into_iter().zip(memories) {
            let mut options = ReadOptions::default();
            options.limits.memory = memory;
            let Read { curves, chunk_lengths, report } = read_on(threads, inputs, &options).unwrap();
            assert!(curves == expected, "{} on {threads} threads", inputs[0].name());
            let rest = (chunk_lengths, report.value_sum.to_bits(), report.bands, report.lengths, report.mjd_range);
            assert_eq!(*first.get_or_insert(rest.clone()), rest);
        }
    }
}

#[test]
fn adjacent_rows_give_the_same_curves_in_any_form() {
    assert_alike(&observations(), [1 << 30; 2]);
}

#[test]
fn rows_in_time_order_give_the_same_curves_in_any_form_and_memory() {
    let mut rows = observations();
    rows.sort_by(|a, b| a.2.total_cmp(&b.2));
    assert_alike(&rows, [1 << 30, 1 << 16]);
}

#[test]
fn a_bucket_that_outgrows_the_memory_is_split() {
    let row = |at: i64| (if at % 3 == 0 { 0 } else { at % 5001 }, "g", 59_000.0 + (at / 64) as f64, 17.5);
    let rows: Vec<_> = (0..150_000).map(row).collect();
    let (inputs, mut options) = (file("all.parquet", parquet_of(&batch(&rows), 1 << 20)), ReadOptions::default());
    options.limits.memory = 1 << 20;
    assert!(read_on(2, &inputs, &options).unwrap().curves == expected(&rows));
    options.limits.points = 40_000;
    assert_fails(read_on(2, &inputs, &options), InputFault::OverLimit, &["object `0`", "limit is 40000"]);
}

#[test]
fn an_id_that_returns_after_many_others_is_one_object() {
    let rows: Vec<_> = (0..40_000).chain([30_000]).map(|id| (id, "g", 59_000.0, 17.0)).collect();
    let mut options = ReadOptions::default();
    options.limits.memory = 1 << 20;
    assert!(read_on(2, &file("all.csv", csv(&rows)), &options).unwrap().curves == expected(&rows));
}

#[test]
fn shares_split_the_objects_even_where_rows_alternate() {
    let rows: Vec<_> = (0..600).map(|at| (at / 6 * 2 + at % 2, "g", 59_000.0 + at as f64, 17.0)).collect();
    for rows in rows.chunks(6) {
        let mut found = Vec::new();
        for index in 0..2 {
            let mut options = ReadOptions::default();
            options.shard = Some(Share { index, count: 2 });
            found.extend(read_on(1, &file("all.csv", csv(rows)), &options).unwrap().curves);
        }
        found.sort_by(|a, b| a.time[0].total_cmp(&b.time[0]));
        assert_eq!(found, expected(rows));
    }
}

#[test]
fn the_first_error_is_reported_on_any_number_of_threads() {
    let text = csv(&observations());
    let mut lines: Vec<_> = text.lines().collect();
    (lines[50_000], lines[60_000], lines[90_000]) = ("9000,g,1,bad", "9001,g,1,worse", "9002,g,worst,1");
    let inputs = [file("a.csv", lines.join("\n")), file("b.csv", "id,band,mjd,mag\n9003,g,x,y\n")].concat();
    for threads in [1, 2, 8] {
        let result = read_on(threads, &inputs, &ReadOptions::default());
        assert_fails(result, InputFault::Invalid, &["a.csv, line 50001, column `mag`", "`bad`"]);
    }
}

#[test]
fn rows_are_numbered_across_row_groups() {
    let mut rows = observations();
    rows[90_000].3 = 99.99;
    let mut options = ReadOptions::default();
    options.strict = true;
    let result = read_on(3, &file("all.parquet", parquet_of(&batch(&rows), 5000)), &options);
    assert_fails(result, InputFault::Strict, &["row 90001"]);
}
