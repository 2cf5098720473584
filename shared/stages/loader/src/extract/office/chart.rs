//! A chart as the table of the values that it last showed.

use std::collections::BTreeMap;

use super::drawing;
use super::number_format::NumberFormat;
use super::xml::Element;
use crate::extract::markdown::paragraphs;
use crate::extract::table::{Cell, Header, Table};

/// Each series is a column, and each category a row.
pub(super) fn table(chart: &Element) -> Table {
    let counts_from_1904 = chart.switch_at("date1904").unwrap_or(false);
    let (mut names, mut rows) = (Vec::new(), BTreeMap::<usize, Vec<Cell>>::new());
    let (mut column, mut categories) = (0, None);
    for series in chart.all("ser") {
        let [its_categories, values] = [["cat", "xVal"], ["val", "yVal"]].map(|names| {
            let data = names.iter().find_map(|name| series.at(name));
            data.map(|data| points(data, counts_from_1904)).unwrap_or_default()
        });
        let mut add_column = |name: String, points: &BTreeMap<usize, String>| {
            names.push(Cell::new(column, name));
            for (index, text) in points {
                rows.entry(*index).or_default().push(Cell::new(column, text.clone()));
            }
            column += 1;
        };
        // The series of a scatter chart each have their own.
        if categories.as_ref() != Some(&its_categories) {
            add_column(String::new(), &its_categories);
            categories = Some(its_categories);
        }
        add_column(series.at("tx").map(cached_text).unwrap_or_default(), &values);
    }
    let titles = chart.all("title").into_iter();
    Table {
        caption: paragraphs(titles.flat_map(|title| [drawing::text(title), cached_text(title)])),
        header: Header::Rows(1),
        rows: std::iter::once(names).chain(rows.into_values()).collect(),
    }
}

fn cached_text(element: &Element) -> String {
    element.all("v").iter().map(|value| value.text.as_str()).collect::<Vec<_>>().join(" ")
}

/// Categories may have several levels, of which the innermost comes first.
fn points(data: &Element, counts_from_1904: bool) -> BTreeMap<usize, String> {
    let format = data.all("formatCode").first().map(|code| NumberFormat::of_code(&code.text));
    let mut points = BTreeMap::<usize, String>::new();
    for point in data.all("pt").into_iter().rev() {
        let value = cached_text(point);
        let value =
            format.as_ref().and_then(|it| it.show(&value, counts_from_1904)).unwrap_or(value);
        points.entry(point.number("idx").unwrap_or(0)).or_default().extend([" ", &value]);
    }
    points
}
