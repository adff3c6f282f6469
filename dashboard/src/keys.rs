//! What each key does.

use std::time::Instant;

use ratatui::crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use crate::board::{Entry, Rank, Target};
use crate::order::{Order, Showing};
use crate::screen::{Mode, Screen};

const HELP: &str = "\
Each key is a command, which scripts can run too.

up down, k j  choose a row
n, Tab        the next that needs you
Space, b      scroll what is shown of it
r             reply, or give an instruction
a             approve its call or plan, once
d             deny it; D also tells it why
Enter         attach: go to its own screen
s             stop before its next tool call
g             go on after that, or a crash
x             dismiss its question or crash
v             review a shift, or see all of it
q             quit; all goes on without you

A long call must be read to its end before
`a` approves it. In a reply, Alt-Enter begins
a new line, and Esc keeps it for later.";

impl Screen {
    /// Returns the command that is to be run for it.
    pub fn take(&mut self, event: &Event, now: Instant) -> Option<Order> {
        let key = event.as_key_event().filter(|key| key.kind != KeyEventKind::Release);
        let is_control_c =
            key.is_some_and(|key| key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL);
        match self.mode {
            Mode::Typing { .. } => {
                return self.type_in(event, if is_control_c { Some(KeyCode::Esc.into()) } else { key });
            }
            _ if is_control_c => self.has_quit = true,
            Mode::Page(_) => self.turn_page(key?.code),
            Mode::List => {
                let key = key.filter(|key| !key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT))?;
                self.message = None;
                return self.in_list(key.code, now);
            }
        }
        None
    }

    fn turn_page(&mut self, key: KeyCode) {
        let page = self.page_height.saturating_sub(1).max(1);
        match key {
            KeyCode::Down | KeyCode::Char('j') => self.scroll = self.scroll.saturating_add(1),
            KeyCode::Up | KeyCode::Char('k') => self.scroll = self.scroll.saturating_sub(1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.scroll = self.scroll.saturating_add(page),
            KeyCode::PageUp | KeyCode::Char('b') => self.scroll = self.scroll.saturating_sub(page),
            KeyCode::Home => self.scroll = 0,
            KeyCode::End => self.scroll = usize::MAX,
            KeyCode::Esc | KeyCode::Char('q' | '?' | 'v') if matches!(self.mode, Mode::Page(_)) => {
                (self.mode, self.scroll) = (Mode::List, 0)
            }
            _ => {}
        }
    }

    fn choose(&mut self, index: Option<usize>) {
        if let Some(entry) = index.and_then(|index| self.entries().get(index)) {
            (self.chosen, self.scroll) = (Some(entry.target.clone()), 0);
        }
    }

    fn in_list(&mut self, key: KeyCode, now: Instant) -> Option<Order> {
        let (index, count) = (self.index(), self.entries().len());
        match key {
            KeyCode::Char('q') => self.has_quit = true,
            KeyCode::Char('?') => (self.mode, self.scroll) = (Mode::Page(HELP.into()), 0),
            KeyCode::Down | KeyCode::Char('j') => self.choose(index.map_or(Some(0), |index| Some(index + 1))),
            KeyCode::Up | KeyCode::Char('k') => self.choose(index.map_or(Some(0), |index| index.checked_sub(1))),
            KeyCode::Tab | KeyCode::Char('n') => {
                let mut onwards = (0..count).map(|step| (index.map_or(0, |index| index + 1) + step) % count);
                let next = onwards.find(|index| self.entries()[*index].rank == Rank::NeedsYou);
                self.message = next.is_none().then(|| ("Nothing needs you.".into(), false));
                self.choose(next);
            }
            KeyCode::Enter | KeyCode::Char('r' | 'a' | 'd' | 'D' | 's' | 'g' | 'x' | 'v') => {
                let acted = match self.entry().cloned() {
                    None => Err("Choose a row first."),
                    Some(_) if self.has_just_changed(now) => Err("That has just changed. Look again."),
                    Some(entry) => self.act(key, &entry),
                };
                return acted.map_err(|why| self.message = Some((why.into(), true))).ok().flatten();
            }
            key => self.turn_page(key),
        }
        None
    }

    fn act(&mut self, key: KeyCode, entry: &Entry) -> Result<Option<Order>, &'static str> {
        let (target, is_shift) = (&entry.target, matches!(entry.target, Target::Shift { .. }));
        let order = match key {
            KeyCode::Char('s') => Order::new(target, &["stop"], Showing::Message),
            KeyCode::Char('g') => Order::new(target, &["resume"], Showing::Message),
            KeyCode::Char('x') if is_shift => return Err("`s` stops a shift."),
            KeyCode::Char('x') => Order::new(target, &["resume", "--dismiss"], Showing::Message),
            KeyCode::Char('v') => Order::review(target),
            KeyCode::Enter if is_shift => Order::review(target),
            _ if is_shift => return Err("Choose one of its workers for that."),
            KeyCode::Enter => Order::new(target, &["attach"], Showing::Itself),
            KeyCode::Char('r') => {
                self.open_box(format!("Reply to {}", entry.name), Order::answer(entry, "reply"));
                return Ok(None);
            }
            _ if entry.dialog.is_none() => return Err("It has no dialog that can be answered from here."),
            KeyCode::Char('D') => {
                self.open_box(format!("Why {} may not", entry.name), Order::answer(entry, "deny"));
                return Ok(None);
            }
            KeyCode::Char('d') => Order::answer(entry, "deny"),
            _ if entry.dialog.as_ref().map(|dialog| &dialog.id) != self.read_dialog.as_ref() => {
                self.turn_page(KeyCode::PageDown);
                return Err("There was more of it. Read to its end, then press `a`.");
            }
            _ => Order::answer(entry, "approve"),
        };
        self.message = Some((format!("{} {}…", order.arguments[0], entry.name), false));
        Ok(Some(order))
    }

    fn open_box(&mut self, label: String, order: Order) {
        let draft = self.drafts.extract_if(.., |(target, _)| target.is(&order.target)).map(|(_, text)| text);
        self.mode = Mode::Typing { label, input: Input::new(Vec::from_iter(draft).join("\n")), order: order.into() };
    }

    fn type_in(&mut self, event: &Event, key: Option<KeyEvent>) -> Option<Order> {
        let Mode::Typing { order, input, .. } = &mut self.mode else { return None };
        let mut insert = |text: &str| text.chars().for_each(|c| _ = input.handle(InputRequest::InsertChar(c)));
        match (event, key.map(|key| (key.code, key.modifiers))) {
            (Event::Paste(text), _) => insert(&text.replace("\r\n", "\n").replace('\r', "\n")),
            (_, Some((KeyCode::Enter, KeyModifiers::ALT) | (KeyCode::Char('j'), KeyModifiers::CONTROL))) => {
                insert("\n")
            }
            (_, Some((code @ (KeyCode::Enter | KeyCode::Esc), _))) => {
                let (order, text) = (Order::clone(order), input.value().to_owned());
                self.mode = Mode::List;
                if code == KeyCode::Enter && !text.trim().is_empty() {
                    self.message = Some(("Sending…".into(), false));
                    return Some(order.with_input(text));
                }
                self.drafts.extend((!text.is_empty()).then_some((order.target, text)));
            }
            (_, Some((code @ (KeyCode::PageUp | KeyCode::PageDown), _))) => self.turn_page(code),
            _ => _ = input.handle_event(event),
        }
        None
    }
}
