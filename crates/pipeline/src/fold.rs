//! The view of `‹fold›`: each curve's own points, in the order of their phases.

use lcembed_catalog::{Chunk, Report, Row};
use lcembed_curves::{Brightness, Curve, CurveBuf};

use crate::Fault;

const NO_PERIOD: &str = "no period to fold by";

/// The points of each row, with days since phase zero as their times. Those of an object without a period are dropped,
/// and counted in the report.
pub(crate) fn fold(
    chunk: &Chunk,
    rows: &[Row<'_>],
    periods: &[Option<f64>],
    is_strict: bool,
    report: &mut Report,
) -> Result<Vec<CurveBuf>, Fault> {
    let fold_row = |(index, row): (usize, &Row<'_>)| match periods[row.object] {
        Some(period) => Ok(folded(row.curve, period)),
        None if is_strict => {
            let problem = format!("an observation would be dropped ({NO_PERIOD}); correct it, or run without ‹strict›");
            Err(chunk.fault(index, problem).into())
        }
        None => {
            if !row.curve.is_empty() {
                *report.dropped.entry(NO_PERIOD.to_owned()).or_default() += row.curve.len() as u64;
            }
            Ok(CurveBuf::default())
        }
    };
    rows.iter().enumerate().map(fold_row).collect()
}

/// Gives each row its folded points.
pub(crate) fn replace_curves<'a>(rows: &mut [Row<'a>], folded: &'a [CurveBuf]) {
    for (row, points) in rows.iter_mut().zip(folded) {
        row.dropped += row.curve.len() - points.time.len();
        row.is_withheld &= !points.time.is_empty();
        row.curve = points.as_curve().with_brightness(row.curve.brightness());
    }
}

/// Phase zero is the brightest point, so that similar stars give similar sequences.
fn folded(curve: Curve<'_>, period: f64) -> CurveBuf {
    let sign = if curve.brightness() == Brightness::Magnitude { 1.0 } else { -1.0 };
    let points = curve.value().iter().zip(curve.time()).map(|(value, time)| (sign * value, *time));
    let (_, origin) = points.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))).unwrap_or_default();
    CurveBuf {
        time: curve.time().iter().map(|time| (time - origin).rem_euclid(period)).collect(),
        value: curve.value().to_vec(),
        error: curve.error().unwrap_or_default().to_vec(),
        band: curve.band().unwrap_or_default().to_vec(),
    }
}
