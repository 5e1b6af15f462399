use std::collections::BTreeMap;

use lcembed_explore::{OutlierOptions, Report, Weights, outliers};

use crate::support::*;

fn ranked(rows: &[Row], k: usize, sample: usize) -> (Vec<Entry>, Report) {
    let options = OutlierOptions { k, sample, weights: Weights::default() };
    gather(|sink| outliers(&table(rows), &options, control(), sink)).unwrap()
}

#[test]
fn objects_are_ranked_by_the_distance_to_a_neighbour() {
    let mut rows = random_rows(150, &["g", "r"], 5, 1);
    rows[7].vector.clear();
    let mut expected = Vec::from_iter(by_definition(&rows).into_iter().map(|(id, ranking)| (id, ranking[9].1)));
    expected.sort_by(|a, b| b.1.total_cmp(&a.1));
    let (found, _) = ranked(&rows, 10, 1000);
    assert_eq!(found.len(), 150);
    for ((entry, rank), (id, distance)) in found.iter().zip(1..).zip(expected) {
        assert_eq!((entry.ids.as_str(), entry.rank), (id, rank));
        assert_close(entry.distance, distance);
    }
}

#[test]
fn an_odd_period_alone_makes_an_outlier() {
    let mut rows = random_rows(200, &[""], 5, 2);
    rows.iter_mut().for_each(|row| row.period = Some(0.5 + f64::from(row.points) / 1000.0));
    (rows[77].period, rows[78].period) = (Some(300.0), None);
    assert_eq!(ranked(&rows, 20, 1000).0[0].ids, "77");
}

/// More objects than are sorted in memory.
#[test]
fn a_large_table_is_measured_against_one_sample_in_any_order() {
    let mut rows = random_rows(140_000, &[""], 2, 3);
    rows[123_456].vector = vec![5.0, 5.0];
    let (found, report) = ranked(&rows, 3, 40);
    assert!(report.lines[0].contains("140000 objects by the distance to neighbour 3 in a sample of 40"), "{report:?}");
    assert_eq!(found[0].ids, "123456");
    assert!(found.is_sorted_by(|a, b| a.distance >= b.distance && a.rank + 1 == b.rank));

    rows.reverse();
    let distances =
        |entries: Vec<Entry>| BTreeMap::from_iter(entries.into_iter().map(|entry| (entry.ids, entry.distance)));
    let distances_before = distances(found);
    assert!(distances_before.len() == 140_000 && distances_before == distances(ranked(&rows, 3, 40).0));
}

#[test]
fn tiny_tables_say_what_was_done() {
    let (found, report) = ranked(&random_rows(9, &[""], 3, 4), 50, 1000);
    assert!(found.len() == 9 && report.lines[0].contains("neighbour 4,"), "{report:?}");
    let (found, report) = ranked(&random_rows(1, &[""], 3, 4), 50, 1000);
    assert!(found.is_empty() && report.warnings[0].starts_with("1 could not be ranked"), "{report:?}");
}
