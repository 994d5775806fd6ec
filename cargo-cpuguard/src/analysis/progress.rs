//! Shows how far the reading of a large binary has come.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::base::terminal::printable;
use crate::binary::image::Image;

/// It is drawn on a terminal alone, and only for work that takes a while.
pub fn progress_bar(name: &str, image: &Image) -> ProgressBar {
    const SHORTEST: u64 = 16 << 20;
    let bytes = image
        .sections
        .iter()
        .filter(|section| section.is_code)
        .map(|section| section.bytes.len() as u64)
        .sum();
    let Some(style) = ProgressStyle::with_template("{spinner} {bar:30} {wide_msg}")
        .ok()
        .filter(|_| bytes > SHORTEST)
    else {
        return ProgressBar::hidden();
    };
    let bar = ProgressBar::new(bytes)
        .with_style(style)
        .with_message(printable(name))
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
