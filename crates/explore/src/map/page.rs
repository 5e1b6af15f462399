//! The page: its markup, its data as JSON, and its scripts.

use serde::Serialize;

use super::columns::Column;

/// What the scripts draw. Each list has an entry for each object, but for `bands` and `columns`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    pub title: String,
    pub about: String,
    pub is_sample: bool,
    pub has_curves: bool,
    pub ids: Vec<String>,
    pub places: Vec<[u16; 2]>,
    pub strangeness: Vec<Option<f64>>,
    /// The index and distance of each neighbour.
    pub neighbours: Vec<Vec<(usize, f64)>>,
    /// Those that the curves are folded with.
    pub periods: Vec<Option<f64>>,
    pub columns: Vec<Column>,
    pub bands: Vec<String>,
    /// Empty where there is none.
    pub curves: Vec<String>,
}

impl Page {
    pub fn html(&self) -> String {
        // Without `<`, no id or label can end the element that holds it.
        let data = serde_json::to_string(self).expect("every key is text").replace('<', "\\u003c");
        let (markup, plots, page) = (include_str!("page.html"), include_str!("plots.js"), include_str!("page.js"));
        format!(
            "{markup}<script id=\"data\" type=\"application/json\">{data}</script>\n\
             <script>\n\"use strict\";\n{plots}\n{page}</script>\n</body>\n</html>\n"
        )
    }
}
