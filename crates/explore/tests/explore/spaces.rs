//! What counts in a distance: missing embeddings and periods, and the trend with the number of points.

use lcembed_explore::{OutlierOptions, Queries, Source, outliers};

use crate::support::*;

fn neighbours_of(table: &Source, id: &str, k: usize) -> Vec<String> {
    let found = neighbours(table, Queries::Ids(&[id.to_owned()]), k, "").unwrap().0;
    found.into_iter().map(|entry| entry.ids.split(' ').nth(1).unwrap().to_owned()).collect()
}

fn periodic_rows(objects: usize, bands: &[&'static str]) -> Vec<Row> {
    let mut rows = random_rows(objects, bands, 8, 1);
    rows.iter_mut().for_each(|row| row.period = Some(1.0 + row.id.parse::<f64>().unwrap()));
    rows
}

#[test]
fn an_object_without_an_embedding_is_compared_by_its_numbers() {
    let mut rows = periodic_rows(200, &["g", "r"]);
    rows.iter_mut().filter(|row| row.id == "199").for_each(|row| row.vector.clear());
    let table = table(&rows);
    let found = neighbours_of(&table, "199", 3);
    assert!(found.iter().all(|id| id.parse::<usize>().unwrap() > 190), "{found:?}");
    let (all, report) = neighbours(&table, Queries::All, 1, "").unwrap();
    assert!(all.len() == 200 && !report.lines.concat().contains("left out"), "{report:?}");
}

#[test]
fn a_missing_embedding_is_no_nearer_than_a_real_one() {
    let mut rows = random_rows(300, &[""], 64, 2);
    rows.iter_mut().for_each(|row| row.period = Some(1.0));
    rows[0].vector.clear();
    let found = neighbours(&table(&rows), Queries::All, 5, "").unwrap().0;
    assert!(found.iter().filter(|entry| entry.ids.ends_with(" 0")).count() <= 5);
}

#[test]
fn a_band_without_an_embedding_does_not_count_beside_one_that_has() {
    let mut rows = periodic_rows(30, &["g", "r", "i"]);
    [0, 4, 8].into_iter().for_each(|row| rows[row].vector.clear());
    let present = Vec::from_iter(rows.iter().filter(|row| !row.vector.is_empty()).cloned());
    let [with, without] =
        [&rows, &present].map(|rows| neighbours(&table(rows), Queries::All, 2, "period=0,n_used=1e-9"));
    for (with, without) in with.unwrap().0.iter().zip(without.unwrap().0) {
        assert_eq!(with.ids, without.ids);
        assert_close(with.distance, without.distance.into());
    }
}

#[test]
fn a_missing_period_is_information() {
    let mut rows = periodic_rows(300, &[""]);
    [10, 150, 290].into_iter().for_each(|row| rows[row].period = None);
    let table = table(&rows);
    let mut found = neighbours_of(&table, "150", 2);
    found.sort();
    assert_eq!(found, ["10", "290"]);
    let (ranked, _) = gather(|sink| outliers(&table, &OutlierOptions::default(), control(), sink)).unwrap();
    // They stand out, but less than the extreme periods do.
    let rank = ranked.iter().position(|entry| entry.ids == "150").unwrap();
    assert!(ranked[0].ids == "0" && rank < 30, "{ranked:?}");
}

/// Two kinds of object, hidden under a trend with log n and a step with n modulo 16.
fn rows_with_a_trend() -> Vec<Row> {
    let mut rows = random_rows(1000, &[""], 6, 3);
    for (index, row) in rows.iter_mut().enumerate() {
        row.vector[0] += 40.0 * (row.points as f32).ln();
        row.vector[1] += 2.0 * f32::from(row.points % 16 < 8);
        row.vector[2] += 3.0 * (index % 2) as f32;
    }
    rows
}

#[test]
fn a_plain_table_loses_its_trend_with_the_number_of_points() {
    let rows = rows_with_a_trend();
    let ours = table_by(&recipe(&[], "magnitude"), &rows);
    let (found, report) = neighbours(&ours, Queries::All, 5, "").unwrap();
    assert!(
        report.warnings.is_empty() && report.lines[0].ends_with("less the trend with the number of points"),
        "{report:?}"
    );
    let is_alike = |entry: &&Entry| entry.ids.split(' ').map(|id| id.parse::<usize>().unwrap()).sum::<usize>() % 2 == 0;
    assert!(found.iter().filter(is_alike).count() > 4950);

    // A new object is placed as the table's own are.
    let query = table_by(&recipe(&[], "magnitude"), &rows[7..8]);
    assert_eq!(neighbours(&ours, Queries::Others(&query), 1, "").unwrap().0[0].distance, 0.0);

    let (stored, report) = neighbours(&ours, Queries::All, 5, "embedding=1").unwrap();
    assert!(report.warnings[0].contains("follow the number of points"), "{report:?}");
    assert_eq!(stored, neighbours(&table(&rows), Queries::All, 5, "").unwrap().0);
}
