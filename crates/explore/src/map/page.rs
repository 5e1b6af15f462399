//! The page: its markup, its style, its data as JSON, and its scripts.

use serde::Serialize;

use super::columns::Column;
use super::left_out::LeftOut;

/// They run as one script, in this order.
const SCRIPTS: [&str; 12] = [
    include_str!("page/format.js"),
    include_str!("page/data.js"),
    include_str!("page/elements.js"),
    include_str!("page/bands.js"),
    include_str!("page/plots.js"),
    include_str!("page/legend.js"),
    include_str!("page/scatter.js"),
    include_str!("page/list.js"),
    include_str!("page/export.js"),
    include_str!("page/details.js"),
    include_str!("page/address.js"),
    include_str!("page/main.js"),
];

/// What the scripts draw. Each list from `ids` to `curves` has an entry for each object on the map.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub title: String,
    pub about: String,
    pub is_sample: bool,
    pub has_curves: bool,
    pub has_integer_ids: bool,
    /// Whether the map searched for the periods, because the table has none.
    pub has_own_periods: bool,
    /// Strangeness is the distance to the neighbour of this rank.
    pub strangeness_rank: usize,
    pub ids: Vec<String>,
    pub places: Vec<[u16; 2]>,
    pub strangeness: Vec<Option<f64>>,
    /// The index and distance of each neighbour.
    pub neighbours: Vec<Vec<(usize, f64)>>,
    /// The periods that the curves are folded with.
    pub periods: Vec<Option<f64>>,
    /// Empty for an object that has no curves.
    pub curves: Vec<String>,
    pub columns: Vec<Column>,
    pub bands: Vec<String>,
    /// The indices of `bands`, from blue to red.
    pub band_order: Vec<usize>,
    pub left_out: LeftOut,
}

impl Page {
    pub fn html(&self) -> String {
        // Without `<`, no id or label can end the element that holds it.
        let data = serde_json::to_string(self).expect("every key is text").replace('<', "\\u003c");
        let markup = include_str!("page/page.html").replace("/* page.css */", include_str!("page/page.css"));
        let script = SCRIPTS.join("\n");
        format!(
            "{markup}<script id=\"data\" type=\"application/json\">{data}</script>\n\
             <script>\n\"use strict\";\n{script}</script>\n</body>\n</html>\n"
        )
    }
}
