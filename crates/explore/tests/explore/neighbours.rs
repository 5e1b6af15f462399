use std::sync::atomic::AtomicBool;

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use lcembed_explore::{Control, Error, Queries, SimilarOptions, Source, Weights, similar};

use crate::support::*;

#[track_caller]
fn assert_exact(rows: &[Row], k: usize) {
    let (found, _) = neighbours(&table(rows), Queries::All, k, "").unwrap();
    let mut found = found.iter();
    for (id, ranking) in by_definition(rows) {
        for (rank, (other, distance)) in (1..).zip(ranking.into_iter().take(k)) {
            let entry = found.next().unwrap();
            assert_eq!((&entry.ids, entry.rank), (&format!("{id} {other}"), rank));
            assert_close(entry.distance, distance);
        }
    }
    assert_eq!(found.next(), None);
}

fn nearest_of(table: &Source, id: &str, weights: &str) -> String {
    neighbours(table, Queries::Ids(&[id.to_owned()]), 1, weights).unwrap().0.remove(0).ids
}

#[test]
fn neighbours_are_exact_at_odd_sizes() {
    for (objects, width, k) in [(1, 4, 3), (2, 1, 5), (17, 3, 16), (333, 37, 7), (60, 600, 4)] {
        assert_exact(&random_rows(objects, &[""], width, 1), k);
    }
}

#[test]
fn only_like_bands_are_compared() {
    let mut rows = random_rows(200, &["g", "r", "i"], 9, 2);
    for index in (0..rows.len()).filter(|index| index * index % 7 < 2) {
        rows[index].vector.clear();
    }
    // The same numbers in another band mean nothing.
    rows.push(Row { id: "z only".to_owned(), band: Some("z"), ..rows[2].clone() });
    assert_exact(&rows, 5);
    let (_, report) = neighbours(&table(&rows), Queries::All, 5, "").unwrap();
    assert!(report.warnings[0].starts_with("1 of 172 have too few objects"), "{report:?}");
    assert!(report.lines[0].starts_with("left out 257 of the 601 rows"), "{report:?}");
}

/// The product's rounding is far larger than the distances within a clump.
#[test]
fn tight_clumps_far_apart_are_exact() {
    let mut rows = random_rows(300, &[""], 64, 3);
    for (index, row) in rows.iter_mut().enumerate() {
        row.vector.iter_mut().for_each(|value| *value = *value / 100.0 + 300.0 * (index % 3) as f32);
    }
    assert_exact(&rows, 3);
}

#[test]
fn twins_are_at_zero_and_ties_keep_the_tables_order() {
    let mut rows = random_rows(40, &[""], 8, 4);
    for twin in [9, 20, 31] {
        rows[twin].vector = rows[3].vector.clone();
    }
    assert_exact(&rows, 2);
}

#[test]
fn many_blocks_and_any_threads_give_one_result() {
    let rows = random_rows(9000, &[""], 6, 5);
    let (table, ids) = (table(&rows), Vec::from_iter((0..9000).step_by(97).map(|id| id.to_string())));
    let with = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| neighbours(&table, Queries::All, 2, "").unwrap().0)
    };
    let all = with(1);
    assert_eq!(all, with(3));
    let expected = Vec::from_iter(all.chunks(2).step_by(97).flatten().cloned());
    assert_eq!(neighbours(&table, Queries::Ids(&ids), 2, "").unwrap().0, expected);
    // So large a `k` leaves room for few queries, and takes several passes.
    let few = self::table(&rows[..1100]);
    let (long, short) =
        (neighbours(&few, Queries::All, 1099, "").unwrap().0, neighbours(&few, Queries::All, 1, "").unwrap().0);
    assert_eq!(Vec::from_iter(long.into_iter().step_by(1099)), short);
}

/// One query passes over far rows after their first numbers.
#[test]
fn one_query_finds_what_many_do() {
    let mut rows = random_rows(1500, &[""], 100, 14);
    rows.iter_mut().for_each(|row| row.vector = row.vector[..3].repeat(34));
    rows[900].vector[0] = f32::NAN;
    let table = table_by(&recipe(&[], "magnitude"), &rows);
    let all = neighbours(&table, Queries::All, 4, "").unwrap().0;
    for id in [0, 77, 899] {
        let (found, report) = neighbours(&table, Queries::Ids(&[id.to_string()]), 4, "").unwrap();
        assert_eq!(found, all[4 * id..][..4]);
        assert!(
            report.lines[0].starts_with("left out 1 of") && report.lines[1].contains("with 1499 objects"),
            "{report:?}"
        );
    }
}

#[test]
fn ids_keep_their_type() {
    let mut rows = random_rows(3, &[""], 2, 6);
    rows[1].id = u64::MAX.to_string();
    let batch = batch(&rows, &DataType::UInt64);
    let table = Source::in_memory("the table", batch.schema(), vec![batch]).unwrap();
    let options = SimilarOptions { k: 2, weights: Weights::default() };
    let mut types = Vec::new();
    let mut sink = |batch: RecordBatch| {
        types.extend(["id", "neighbour"].map(|column| batch[column].data_type().clone()));
        Ok(())
    };
    similar(&table, Queries::All, &options, control(), &mut sink).unwrap();
    assert_eq!(types, [DataType::UInt64, DataType::UInt64]);
    assert!(nearest_of(&table, "18446744073709551615", "").starts_with("18446744073709551615 "));
}

/// Object 0 is like 1 in time, like 2 in phase, and has the period of 3.
fn rows_with_two_views() -> Vec<Row> {
    let mut rows = random_rows(50, &[""], 8, 7);
    let first = rows[0].vector.clone();
    rows[1].vector[..4].copy_from_slice(&first[..4]);
    rows[2].vector[4..].copy_from_slice(&first[4..]);
    rows.iter_mut().zip(1..).for_each(|(row, days)| row.period = Some(f64::from(days)));
    rows[3].period = rows[0].period;
    rows
}

#[test]
fn weights_choose_among_views_and_scalars() {
    let table = table_by(&recipe(&["time", "phase"], "magnitude"), &rows_with_two_views());
    assert_eq!(nearest_of(&table, "0", "time=1,phase=0,period=0"), "0 1");
    assert_eq!(nearest_of(&table, "0", "period=0"), "0 2");
    assert_eq!(nearest_of(&table, "0", "phase=0"), "0 3");
    let said = neighbours(&table, Queries::All, 1, "n_used=2").unwrap().1.lines.concat();
    assert!(said.contains("weighing phase=1,period=") && said.ends_with("n_used=2"), "{said}");

    let refusal = |weights| neighbours(&table, Queries::All, 1, weights).unwrap_err();
    assert!(matches!(refusal("phase=0,period=0"), Error::NothingWeighed));
    assert!(matches!(refusal("colour=1"), Error::NoColumn { .. }));
    assert!(matches!(refusal("status=1"), Error::BadColumn { .. }));
    assert!(["period", "period=-1", "period=nan"].iter().all(|text| text.parse::<Weights>().is_err()));
}

#[test]
fn a_views_own_scale_and_a_scalars_unit_do_not_count() {
    let (recipe, mut rows) = (recipe(&["time", "phase"], "magnitude"), rows_with_two_views());
    let before = neighbours(&table_by(&recipe, &rows), Queries::All, 3, "time=1").unwrap().0;
    for row in &mut rows {
        row.vector[..4].iter_mut().for_each(|value| *value *= 1024.0);
        row.period = row.period.map(|days| days * 24.0);
    }
    for (before, after) in
        before.iter().zip(neighbours(&table_by(&recipe, &rows), Queries::All, 3, "time=1").unwrap().0)
    {
        assert_eq!(before.ids, after.ids);
        assert_close(before.distance, after.distance.into());
    }
}

#[test]
fn a_wide_table_has_each_view_in_every_band() {
    let mut recipe = recipe(&["time", "phase"], "magnitude");
    (recipe.options.wide, recipe.options.bands) = (true, vec!["g".to_owned(), "r".to_owned()]);
    let mut rows = random_rows(30, &["g,r"], 8, 8);
    for number in [2, 3, 6, 7] {
        rows[5].vector[number] = rows[0].vector[number];
    }
    let (found, _) = neighbours(&table_by(&recipe, &rows), Queries::All, 1, "").unwrap();
    assert_eq!((found[0].ids.as_str(), found[0].distance), ("0 5", 0.0));
}

#[test]
fn a_leak_is_warned_of() {
    let mut rows = random_rows(300, &[""], 4, 9);
    assert_eq!(neighbours(&table(&rows), Queries::All, 3, "").unwrap().1.warnings, [""; 0]);
    rows.iter_mut().for_each(|row| row.vector[0] = row.points as f32 / 20.0);
    let warnings = neighbours(&table(&rows), Queries::Ids(&["7".to_owned()]), 3, "").unwrap().1.warnings;
    assert!(warnings[0].contains("follow the number of points (rank correlation 1.00)"), "{warnings:?}");
}

#[test]
fn a_query_is_placed_by_the_tables_scales_and_may_find_its_own_id() {
    let (recipe, rows) = (recipe(&["time", "phase"], "magnitude"), rows_with_two_views());
    let (table, query) = (table_by(&recipe, &rows), table_by(&recipe, &rows[7..8]));
    let (found, report) = neighbours(&table, Queries::Others(&query), 4, "").unwrap();
    assert_eq!((found[0].ids.as_str(), found[0].distance), ("7 7", 0.0));
    assert!(report.warnings.is_empty(), "{report:?}");
    let own = neighbours(&table, Queries::Ids(&["7".to_owned()]), 3, "").unwrap().0;
    assert!(
        found[1..]
            .iter()
            .map(|entry| (&entry.ids, entry.distance))
            .eq(own.iter().map(|entry| (&entry.ids, entry.distance)))
    );
}

#[test]
fn a_period_that_differs_in_its_last_digits_is_as_good() {
    let mut rows = rows_with_two_views();
    let ours = table(&rows);
    rows[7].period = rows[7].period.map(|days| days + 1e-9);
    let (found, _) = neighbours(&ours, Queries::Others(&table(&rows[7..8])), 1, "").unwrap();
    assert!(found[0].ids == "7 7" && found[0].distance < 1e-5, "{found:?}");
}

#[test]
fn unlike_tables_are_refused() {
    let rows = random_rows(5, &["g", "r"], 4, 10);
    let ours = table_by(&recipe(&[], "magnitude"), &rows);
    let ask = |query: &Source| neighbours(&ours, Queries::Others(query), 1, "");
    let refusal = |query: Source| ask(&query).unwrap_err().to_string();
    assert!(refusal(table_by(&recipe(&[], "flux"), &rows)).contains("made from flux, not magnitudes"));
    assert!(refusal(table_by(&recipe(&["phase"], "magnitude"), &rows)).contains("`view`"));
    assert!(refusal(table(&random_rows(1, &["g"], 5, 0))).contains("5 numbers, not 4"));
    assert!(refusal(table(&random_rows(1, &["V"], 4, 0))).contains("only like bands"));
    assert!(refusal(table(&random_rows(1, &[""], 4, 0))).contains("only like bands"));
    assert!(ask(&table(&rows)).unwrap().1.warnings[0].contains("does not record how it was made"));

    let one_band = table(&random_rows(5, &["V"], 4, 0));
    assert_eq!(
        neighbours(&one_band, Queries::Others(&table(&random_rows(1, &[""], 4, 0))), 1, "").unwrap().0[0].ids,
        "0 0"
    );
}

#[test]
fn faulty_tables_and_questions_are_refused() {
    let rows = random_rows(5, &["g", "r"], 4, 11);
    let refusal = |rows: &[Row]| neighbours(&table(rows), Queries::All, 1, "").unwrap_err();
    let mut by_band = rows.clone();
    by_band.sort_by_key(|row| row.band);
    assert!(matches!(refusal(&by_band), Error::Scattered { id, .. } if id == "0"));
    assert!(matches!(refusal(&[&rows[..], &rows[9..]].concat()), Error::Repeated { id, .. } if id == "4"));
    let (table, unknown) = (table(&rows), ["5".to_owned()]);
    assert!(matches!(neighbours(&table, Queries::Ids(&unknown), 1, ""), Err(Error::NoObject { .. })));
    assert!(matches!(neighbours(&table, Queries::All, 0, ""), Err(Error::Zero(_))));

    let options = SimilarOptions { k: 1, weights: Weights::default() };
    let cancelled = Control { cancel: &AtomicBool::new(true), ..control() };
    assert!(matches!(gather(|sink| similar(&table, Queries::All, &options, cancelled, sink)), Err(Error::Cancelled)));
}

#[test]
fn numbers_that_are_not_finite_leave_their_row_out() {
    let mut rows = random_rows(6, &[""], 4, 12);
    (rows[1].vector[0], rows[2].vector[3], rows[3].vector[1]) = (f32::NAN, f32::INFINITY, 1e30);
    let (found, report) = neighbours(&table(&rows), Queries::All, 2, "").unwrap();
    assert!(found.len() == 6 && found.iter().all(|entry| !entry.ids.contains(['1', '2', '3'])), "{found:?}");
    assert!(report.lines[0].starts_with("left out 3 of the 6 rows"), "{report:?}");
}

#[test]
fn a_repeated_id_is_found_in_a_table_that_is_larger_than_any_sample() {
    let mut rows = random_rows(20_000, &[""], 1, 13);
    for repeated in [5, 77] {
        rows.push(rows[repeated].clone());
        let refusal = neighbours(&table(&rows), Queries::Ids(&["1".to_owned()]), 1, "").unwrap_err();
        assert!(matches!(refusal, Error::Scattered { id, .. } if id == repeated.to_string()));
        rows.pop();
    }
}
