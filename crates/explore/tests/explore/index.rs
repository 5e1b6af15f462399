//! A table that is held in memory, and the columns that results carry.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use lcembed_explore::{Error, Index, Queries, SimilarOptions, Source, Weights, similar};

use crate::support::*;

#[test]
fn an_index_gives_the_answers_of_a_pass_over_the_table() {
    for (objects, bands, width) in [(9000, &[""][..], 12), (400, &[""], 75), (300, &["g", "r"], 12), (1, &[""], 64)] {
        let mut rows = random_rows(objects, bands, width, 1);
        rows.iter_mut().skip(5).step_by(7).for_each(|row| row.vector.clear());
        let source = || table_by(&recipe(&[], "magnitude"), &rows);
        let (index, _) = Index::new(source(), &Weights::default(), control()).unwrap();
        let some = Vec::from_iter((0..objects).step_by(7).take(40).map(|id| id.to_string()));
        let (others, own) = (table_by(&recipe(&[], "magnitude"), &random_rows(3, bands, width, 2)), source());
        let bare = batch(&rows[..1], &DataType::Utf8).project(&[0, 1, 4]).unwrap();
        let bare = Source::in_memory("the query", bare.schema(), vec![bare]).unwrap();
        let mut questions =
            vec![Queries::Ids(&some[..1]), Queries::Ids(&some), Queries::Others(&others), Queries::Others(&bare)];
        questions.extend((objects < 1000).then_some(Queries::All));
        for queries in questions {
            let (found, _) = gather(|sink| index.similar(queries, 4, control(), sink)).unwrap();
            assert_eq!(found, neighbours(&own, queries, 4, "").unwrap().0);
        }
        let unknown = gather(|sink| index.similar(Queries::Ids(&["x".to_owned()]), 4, control(), sink));
        assert!(matches!(unknown, Err(Error::NoObject { .. })));
    }
}

#[test]
fn a_neighbour_comes_with_its_kept_columns() {
    let whole = batch(&random_rows(5000, &["g", "r"], 3, 3), &DataType::Utf8);
    let labels = whole["id"].as_string::<i32>().iter().map(|id| id.map(|id| format!("class of {id}")));
    let more: [(&str, ArrayRef); 3] = [
        ("class", Arc::new(StringArray::from_iter(labels))),
        ("distance", Arc::new(Float64Array::from_value(8.5, whole.num_rows()))),
        ("f_skew", Arc::new(Float64Array::from_value(0.0, whole.num_rows()))),
    ];
    let columns = whole.schema_ref().fields().iter().map(|field| field.name().as_str()).zip(whole.columns().to_vec());
    let whole = RecordBatch::try_from_iter(columns.chain(more)).unwrap();
    let table = Source::in_memory("the table", whole.schema(), vec![whole]).unwrap();

    let mut found = Vec::new();
    let ids = ["4999".to_owned(), "7".to_owned()];
    let mut sink = |batch| {
        found.push(batch);
        Ok(())
    };
    similar(&table, Queries::Ids(&ids), &SimilarOptions::default(), control(), &mut sink).unwrap();
    let names = Vec::from_iter(found[0].schema_ref().fields().iter().map(|field| field.name().as_str()));
    assert_eq!(names, ["id", "neighbour", "rank", "distance", "class", "kept_distance"]);
    let texts = |column: &str| found[0][column].as_string::<i32>().iter().flatten();
    assert_eq!(Vec::from_iter(texts("class")), Vec::from_iter(texts("neighbour").map(|id| format!("class of {id}"))));
    assert_eq!(found[0].num_rows(), 20);
}
