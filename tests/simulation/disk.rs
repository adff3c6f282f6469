//! The state folder, in memory. It can be full, a record can be torn, and a power cut loses what was not synced.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use ctxswitch_rules::chain::{BootId, Chain, ChainId, Entry, Event};
use ctxswitch_rules::drive::{Logs, RequestFiles, Seats, Sought};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{Cause, Reason, Request};
use ctxswitch_rules::seat::{FileStamp, Seat};
use ctxswitch_rules::{RequestId, SessionId};

use super::machine::{Actor, Sim};
use super::script::Guard;

pub struct Log {
    entries: Vec<Entry>,
    /// So many would survive a power cut.
    synced: usize,
    pub chain: Arc<Chain>,
}

pub struct SeatFile {
    /// As it was last saved.
    pub seat: Seat,
    pub is_torn: bool,
    lock: Weak<()>,
}

#[derive(Default)]
pub struct Disk {
    pub is_full: bool,
    pub seats: Vec<SeatFile>,
    /// By the first session of each chain.
    pub logs: BTreeMap<SessionId, Log>,
    pub letters: Vec<(ChainId, ctxswitch_rules::answer::Letter)>,
    holds: Vec<(String, Weak<()>)>,
    /// A request that the supervisor has been called for, and the offer that its maker keeps until then.
    pub offered: Option<(RequestId, Rc<()>)>,
}

fn full() -> io::Error {
    io::ErrorKind::StorageFull.into()
}

impl Disk {
    pub fn file(&mut self, id: SeatId) -> Option<&mut SeatFile> {
        self.seats.iter_mut().rfind(|file| file.seat.id == id)
    }

    pub fn is_held(&self, name: &str) -> bool {
        self.holds.iter().any(|(held, holder)| held == name && holder.strong_count() > 0)
    }

    pub fn hold(&mut self, name: &str) -> Rc<()> {
        let hold = Rc::new(());
        self.holds.retain(|(_, holder)| holder.strong_count() > 0);
        self.holds.push((name.into(), Rc::downgrade(&hold)));
        hold
    }

    /// Whether this request's intent to clear would be on record after a power cut.
    pub fn has_synced(&self, is_it: impl Fn(&Event) -> bool) -> bool {
        self.logs.values().any(|log| log.entries[..log.synced].iter().rev().any(|entry| is_it(&entry.event)))
    }

    pub fn lose_power(&mut self, rng: &mut fastrand::Rng) {
        self.offered = None;
        self.seats.iter_mut().for_each(|file| file.is_torn |= rng.bool());
        for log in self.logs.values_mut() {
            log.entries.truncate(rng.usize(log.synced..=log.entries.len()));
            let mut chain = Chain::new(log.chain.id.clone());
            log.entries.iter().for_each(|entry| chain.apply(entry.clone()));
            (log.chain, log.synced) = (chain.into(), log.entries.len());
        }
    }
}

impl Seats for Sim<'_> {
    type Lock = Rc<()>;

    fn lock_seat(&self, id: SeatId) -> Result<(Rc<()>, Result<Option<Seat>>)> {
        let (stored, lock) = (self.seat(id).ok(), Rc::new(()));
        self.world.borrow_mut().disk.file(id).into_iter().for_each(|file| file.lock = Rc::downgrade(&lock));
        Ok((lock, Ok(stored)))
    }

    fn save_seat(&self, _: &mut Rc<()>, seat: &Seat) -> io::Result<()> {
        let mut world = self.step();
        let states = [seat.watcher.reset_state().name(), seat.watcher.run_state().name()];
        world.trace(|| {
            format!("    saved {} {states:?} {:?}", seat.session.id, seat.watcher.owed().map(|owed| owed.errand))
        });
        world.ledger.states.extend(states);
        match world.disk.file(seat.id) {
            Some(file) => (file.seat, file.is_torn) = (seat.clone(), false),
            None => world.disk.seats.push(SeatFile { seat: seat.clone(), is_torn: false, lock: Weak::new() }),
        }
        Ok(())
    }

    fn seat(&self, id: SeatId) -> Result<Seat> {
        let mut world = self.step();
        let is_locked = world.disk.file(id).is_some_and(|file| file.lock.strong_count() > 0);
        world.require(!is_locked, "a process waits for a lock that is held while time passes, or that is its own");
        let file = world.disk.file(id).filter(|file| !file.is_torn);
        let mut seat = file.ok_or_else(|| Error::refused("there is no record", ""))?.seat.clone();
        let running = world.requests.last().filter(|_| matches!(self.actor, Actor::Request(_)));
        match (world.setup.broken, running) {
            (Some(Guard::SameSession), Some(running)) if !running.clear_entered => {
                (seat.session.id, seat.session.counts) = (running.made.session.clone(), running.made.snapshot.counts);
            }
            (Some(Guard::Acknowledgment), Some(_)) => {
                seat.session.successor.iter_mut().for_each(|it| it.is_acknowledged = true)
            }
            _ => {}
        }
        Ok(seat)
    }

    fn is_alive(&self, id: SeatId) -> bool {
        let world = self.step();
        world.is_alive(id) || world.breaks(Guard::Death)
    }

    fn boot_id(&self) -> Option<BootId> {
        let world = self.world.borrow();
        Some(BootId(if world.breaks(Guard::Death) { 0 } else { world.booted_at }.to_string()))
    }

    fn is_supervised(&self, id: SeatId) -> bool {
        self.step().supervised == Some(id)
    }

    fn has_lost_supervisor(&self, _: SeatId) -> bool {
        self.step().supervised.is_none()
    }
}

impl Logs for Sim<'_> {
    fn chain(&self, id: &ChainId) -> Result<Arc<Chain>> {
        Ok(self.step().disk.logs.get(&id.0).map_or_else(|| Chain::new(id.clone()).into(), |log| log.chain.clone()))
    }

    fn find_chain(&self, sought: Sought<'_>) -> Option<Arc<Chain>> {
        self.step().disk.logs.values().rev().map(|log| &log.chain).find(|chain| sought.is_in(chain)).cloned()
    }

    fn append(&self, id: &ChainId, decide: impl Fn(&Chain) -> Result<Vec<Event>>) -> Result<()> {
        let events = decide(&*self.chain(id)?)?;
        let world = &mut **self.step();
        if events.is_empty() || (world.disk.is_full && world.breaks(Guard::DurableIntent)) {
            return Ok(());
        } else if world.disk.is_full {
            world.ledger.is_mode_logged = false;
            return Err(full().into());
        }
        events.iter().for_each(|event| world.note_logged(event));
        let (now, is_synced) = (world.wall(), events.iter().any(Event::must_be_synced) && !world.breaks(Guard::Sync));
        let new = || Log { entries: Vec::new(), synced: 0, chain: Chain::new(id.clone()).into() };
        let log = world.disk.logs.entry(id.0.clone()).or_insert_with(new);
        for entry in events.into_iter().map(|event| Entry::new(now, event)) {
            Arc::make_mut(&mut log.chain).apply(entry.clone());
            log.entries.push(entry);
        }
        log.synced = if is_synced { log.entries.len() } else { log.synced };
        Ok(())
    }

    fn remove_chain(&self, id: &ChainId) -> io::Result<()> {
        self.step().disk.logs.remove(&id.0);
        Ok(())
    }
}

impl RequestFiles for Sim<'_> {
    type Hold = Rc<()>;

    fn inbox_stamp(&self, session: &SessionId) -> Option<FileStamp> {
        let world = self.step();
        let written = world.inbox.as_ref().filter(|written| written.session == *session)?;
        Some(FileStamp { inode: written.serial, size: 0, modified: (0, 0) })
    }

    fn empty_inbox(&self, session: &SessionId) -> io::Result<()> {
        let mut world = self.step();
        world.inbox.take_if(|written| written.session == *session);
        Ok(())
    }

    fn read_handoff(&self, _: &RequestId) -> Option<String> {
        Some(String::new())
    }

    fn handoff_path(&self, _: &RequestId) -> PathBuf {
        "h".into()
    }

    fn write_files(&self, files: &[(PathBuf, String)]) -> io::Result<()> {
        let mut world = self.step();
        if world.disk.is_full {
            return Err(full());
        }
        world.ledger.has_lost_turn &= files.iter().all(|(_, text)| text != "with the late work");
        Ok(())
    }

    fn verify(&self, request: &Request, _: Option<&Sha256>) -> Result<(), Reason> {
        let mut world = self.step();
        let is_altered = world.tracked(&request.id).corrupt && !world.breaks(Guard::Hash);
        if is_altered { Err(Reason::new(Cause::Altered, "altered")) } else { Ok(()) }
    }

    fn is_held(&self, id: &RequestId) -> io::Result<bool> {
        Ok(self.step().disk.is_held(id.as_str()))
    }

    fn take_request(&self, id: &RequestId) -> io::Result<Option<Rc<()>>> {
        Ok(Some(self.step().disk.hold(id.as_str())))
    }

    fn take_start(&self, _: &ChainId) -> io::Result<Option<Rc<()>>> {
        let disk = &mut self.step().disk;
        Ok((!disk.is_held("start")).then(|| disk.hold("start")))
    }
}
