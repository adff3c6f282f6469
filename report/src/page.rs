//! The report as one page that needs no network and no script.

use askama::Template;
use ctxswitch_rules::Time;

use crate::chart::{Axis, Chart, Tick};
use crate::clock::clock;
use crate::gather::{ChainReport, Report};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    ticks: Vec<Tick>,
    chains: Vec<(&'a ChainReport, Chart)>,
}

impl Page<'_> {
    fn when(&self, time: &Time) -> String {
        clock(*time, "%b %-d, %R")
    }
}

pub fn page(report: &Report) -> std::io::Result<String> {
    let axis = Axis::of(report);
    let chains = report.chains.iter().map(|chain| (chain, axis.chart(chain))).collect();
    Page { report, ticks: axis.ticks(), chains }.render().map_err(std::io::Error::other)
}
