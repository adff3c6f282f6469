//! Which agents are running. A Stop's own list is the authority; without one, only evidence about the same run of
//! an agent ends it.

use serde::{Deserialize, Serialize};

use super::{CallId, Fact, Report, TaskId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Worker {
    id: TaskId,
    kind: String,
    running: bool,
    /// The ticks at which its latest run and the run before began; 0 for none.
    starts: [u64; 2],
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Workers {
    known: Vec<Worker>,
    /// Advances whenever an agent starts.
    tick: u64,
    /// The tick at which each call of the current batch began.
    calls: Vec<(CallId, u64)>,
}

impl Workers {
    /// Stopped agents are remembered, so that a resumed one is known as such.
    const MAX_STOPPED: usize = 16;

    pub fn running(&self) -> Vec<String> {
        self.running_with_kinds().map(|(id, kind)| format!("{kind} {}", id.0)).collect()
    }

    pub fn running_with_kinds(&self) -> impl Iterator<Item = (&TaskId, &str)> {
        self.known.iter().filter(|worker| worker.running).map(|worker| (&worker.id, worker.kind.as_str()))
    }

    pub(super) fn apply(&mut self, report: &Report) {
        match (&report.fact, &report.worker) {
            (Fact::WorkerStarted(kind), Some(id)) => {
                self.tick += 1;
                let tick = self.tick;
                let worker = self.mark_running(id);
                worker.kind.clone_from(kind);
                worker.starts = [tick, worker.starts[0]];
            }
            (Fact::WorkerStopped, Some(id)) => self.stop(id, |_| true),
            // Its SubagentStart can come later. If it is known, that or its stop came first.
            (Fact::WorkerLaunched(id), _) if self.known.iter().all(|worker| worker.id != *id) => {
                self.mark_running(id);
            }
            // The call began before the run that it waited for, so one start may follow it.
            (Fact::WorkerCompleted(id, call), _) => {
                let began = self.began(call).unwrap_or(0);
                self.stop(id, |worker| worker.starts[1] <= began);
            }
            (Fact::WorkerKilled(id, call), _) => {
                let began = self.began(call);
                self.stop(id, |worker| began.map_or(worker.starts[1] == 0, |began| worker.starts[0] <= began));
            }
            (Fact::ToolBegan(call), None) => {
                self.calls.truncate(63);
                self.calls.insert(0, (call.id.clone(), self.tick));
            }
            (Fact::BatchEnded(_), None) => self.calls.clear(),
            (Fact::Stopped(stop), None) => {
                let Some(listed) = &stop.workers else { return };
                self.known.clear();
                for (id, kind) in listed {
                    self.mark_running(id).kind.clone_from(kind);
                }
            }
            _ => {}
        }
    }

    fn began(&self, call: &CallId) -> Option<u64> {
        self.calls.iter().find(|(id, _)| id == call).map(|(_, tick)| *tick)
    }

    fn mark_running(&mut self, id: &TaskId) -> &mut Worker {
        let index = self.known.iter().position(|worker| worker.id == *id).unwrap_or_else(|| {
            self.known.push(Worker { id: id.clone(), kind: "agent".into(), running: true, starts: [0; 2] });
            self.known.len() - 1
        });
        self.known[index].running = true;
        &mut self.known[index]
    }

    fn stop(&mut self, id: &TaskId, same_run: impl Fn(&Worker) -> bool) {
        for worker in self.known.iter_mut().filter(|worker| worker.id == *id && same_run(worker)) {
            worker.running = false;
        }
        let mut surplus = self.known.iter().filter(|worker| !worker.running).count().saturating_sub(Self::MAX_STOPPED);
        self.known.retain(|worker| {
            let forget = !worker.running && surplus > 0;
            surplus -= usize::from(forget);
            !forget
        });
    }
}
