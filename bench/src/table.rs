//! Results as Markdown, printed as they come.

use std::time::Duration;

/// A table whose heading is printed with its first row, so that one with no rows leaves no trace.
pub struct Table {
    heading: Option<String>,
}

impl Table {
    /// A table under `title`.
    pub fn new(title: &str, columns: &[&str]) -> Self {
        let rule = " ---: |".repeat(columns.len() - 1);
        Self {
            heading: Some(format!("\n### {title}\n\n| {} |\n| --- |{rule}", columns.join(" | "))),
        }
    }

    /// Prints a row.
    pub fn row(&mut self, name: &str, cells: &[String]) {
        if let Some(heading) = self.heading.take() {
            println!("{heading}");
        }
        println!("| {name} | {} |", cells.join(" | "));
    }
}

/// A time in the unit that suits it.
pub fn time(time: Duration) -> String {
    match time.as_secs_f64() * 1e6 {
        micros @ ..100.0 => format!("{micros:.1} µs"),
        micros @ ..1000.0 => format!("{micros:.0} µs"),
        micros @ ..1e6 => format!("{:.1} ms", micros / 1e3),
        micros => format!("{:.1} s", micros / 1e6),
    }
}

/// A target, and whether it was met.
pub fn verdict(target: impl std::fmt::Display, met: bool) -> String {
    format!("{target}: {}", if met { "met" } else { "**missed**" })
}

/// The verdict on a time that should be under `millis`.
pub fn under(taken: Duration, millis: u64) -> String {
    verdict(format_args!("under {millis} ms"), taken < Duration::from_millis(millis))
}
