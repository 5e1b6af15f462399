// From a file of light curves to the stars most like one of them.
use lcembed_pipeline::{Catalog, Error, Job, Options, OutlierOptions, Output, Query, SimilarOptions, Table};

fn main() -> Result<(), Error> {
    let curves = Catalog::new(["examples/curves.csv"]);
    let options = Options::default().set("view", "shape").set("features", true);
    let summary = Job::new(options)?.run(&curves, &Output::from_path("stars.parquet")?)?;
    eprintln!("{}", summary.lines().join("\n"));

    let table = Table::open("stars.parquet")?;
    let nearest = SimilarOptions { k: 3, ..Default::default() };
    print!("{}", table.similar(Query::id("sim1"), nearest).collect()?);
    print!("{}", table.outliers(OutlierOptions::default()).collect()?);
    table.map(Some((&curves, &Options::default())), &Default::default(), Some("map.html".as_ref()))?;
    Ok(())
}
