//! The geometry of the report's charts. Positions are percentages, so that they fit any width.

use std::ops::Range;
use std::time::Duration;

use ctxswitch_rules::Time;
use ctxswitch_rules::chain::Phase;
use ctxswitch_rules::limit::Tokens;

use crate::clock::clock;
use crate::events::EventKind;
use crate::gather::{ChainReport, Report};

const MAX_TICKS: u64 = 8;
/// In seconds.
const STEPS: [u64; 13] = [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 14_400, 43_200, 86_400, 604_800];

/// One axis of time for every chart.
pub struct Axis(Range<Time>);

pub struct Tick {
    pub x: f32,
    pub label: String,
}

pub struct Band {
    pub x: f32,
    pub width: f32,
    pub phase: Phase,
    pub title: String,
}

pub struct Chart {
    pub bands: Vec<Band>,
    pub resets: Vec<f32>,
    pub compactions: Vec<f32>,
    /// The context, as the points of a line.
    pub points: String,
    /// The context's line, closed along the foot of the chart.
    pub area: String,
    /// With its distance from the top.
    pub limit: Option<(Tokens, f32)>,
}

impl Axis {
    pub fn of(report: &Report) -> Self {
        let times = || {
            let spans = report
                .chains
                .iter()
                .flat_map(|chain| &chain.phases)
                .filter(|(_, phase)| *phase == Phase::Working || phase.is_stall());
            spans
                .flat_map(|(span, _)| [span.start, span.end])
                .chain(report.chains.iter().flat_map(|chain| &chain.samples).map(|sample| sample.at))
        };
        let (start, end) = (times().min().unwrap_or(report.since), times().max().unwrap_or(report.until));
        Self(start..end.max(start + Duration::from_secs(1)))
    }

    fn x(&self, time: Time) -> f32 {
        let share = time.since(self.0.start).as_secs_f64() / self.0.end.since(self.0.start).as_secs_f64();
        (share.min(1.0) * 10_000.0).round() as f32 / 100.0
    }

    pub fn ticks(&self) -> Vec<Tick> {
        let length = self.0.end.since(self.0.start).as_secs();
        let step = STEPS.into_iter().find(|step| length / step <= MAX_TICKS).unwrap_or(length / MAX_TICKS);
        let format = match step {
            ..60 => "%T",
            60..14_400 => "%R",
            _ => "%m-%d %R",
        };
        let step = step as i64 * 1000;
        let times = (self.0.start.millis() / step + 1..)
            .map(|count| Time::from_millis(count * step))
            .take_while(|time| *time < self.0.end);
        times
            .map(|time| Tick { x: self.x(time), label: clock(time, format) })
            .filter(|tick| (3.0..97.0).contains(&tick.x))
            .collect()
    }

    pub fn chart(&self, chain: &ChainReport) -> Chart {
        let band = |(span, phase): &(Range<Time>, Phase)| Band {
            x: self.x(span.start),
            width: (self.x(span.end) - self.x(span.start)).max(0.1),
            phase: *phase,
            title: format!("{phase}, {} to {}", clock(span.start, "%R"), clock(span.end, "%R")),
        };
        let limit = chain.samples.iter().rev().find_map(|sample| sample.limit);
        let top = chain.samples.iter().map(|sample| sample.tokens).chain(limit).max().map_or(1, |most| most.0.max(1))
            as f32
            * 1.15;
        let y = |tokens: Tokens| (100.0 - tokens.0 as f32 / top * 100.0).round();
        let compactions = chain.events.iter().filter(|event| event.kind == EventKind::Compaction).map(|event| event.at);
        let compactions = Vec::from_iter(compactions);
        let mut drops = Vec::from_iter(chain.reset_times.iter().chain(&compactions).copied());
        drops.sort();
        // The context falls at the moment of a reset, and not along the way to its next reading.
        let (mut points, mut drops) = (Vec::new(), drops.into_iter().peekable());
        for sample in &chain.samples {
            while let Some(drop) = drops.next_if(|drop| *drop < sample.at) {
                let before = points.last().map(|(_, y)| (self.x(drop), *y));
                points.extend(before.into_iter().chain([(self.x(drop), 100.0)]));
            }
            points.push((self.x(sample.at), y(sample.tokens)));
        }
        let foot = [points.last(), points.first()].into_iter().flatten().map(|(x, _)| (*x, 100.0));
        let written =
            |points: &mut dyn Iterator<Item = (f32, f32)>| String::from_iter(points.map(|(x, y)| format!("{x},{y} ")));
        Chart {
            bands: chain
                .phases
                .iter()
                .filter(|(_, phase)| *phase == Phase::Working || phase.is_stall())
                .map(band)
                .collect(),
            resets: chain.reset_times.iter().map(|time| self.x(*time)).collect(),
            compactions: compactions.iter().map(|time| self.x(*time)).collect(),
            area: written(&mut points.iter().copied().chain(foot)),
            points: written(&mut points.iter().copied()),
            limit: limit.map(|limit| (limit, y(limit))),
        }
    }
}
