//! Neighbours, outliers and the map of made-up tables, against sums in float64.

mod index;
mod map;
mod neighbours;
mod outliers;
mod spaces;
mod support;
