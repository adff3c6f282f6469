//! The loop on a real terminal, which is given back as it was however that ends.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use ctxswitch_sys::{env, os};
use ratatui::crossterm::cursor::Show;
use ratatui::crossterm::event::{self, DisableBracketedPaste, EnableBracketedPaste};
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{self, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::{DefaultTerminal, Terminal};

use crate::board::Board;
use crate::order::{Done, Order, Showing};
use crate::screen::Screen;

const LOOK_EVERY: Duration = Duration::from_millis(400);
const KEY_WAIT: Duration = Duration::from_millis(150);
/// As shells report a program that a signal has ended.
const SIGNALLED: i32 = 130;

enum News {
    Board(Board),
    Done(Done),
}

fn take_terminal() -> io::Result<DefaultTerminal> {
    terminal::enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen)?;
    // Without it, pasted text would be taken for keys. Some consoles lack it.
    let _ = execute!(io::stdout(), EnableBracketedPaste);
    Terminal::new(ratatui::backend::CrosstermBackend::new(io::stdout()))
}

fn give_terminal_back() {
    let _ = execute!(io::stdout(), DisableBracketedPaste);
    let _ = (terminal::disable_raw_mode(), execute!(io::stdout(), LeaveAlternateScreen, Show));
}

/// `look` gives the board whenever that may have changed. `program` gives `ctxswitch`, for an order's arguments.
pub fn run(mut look: impl FnMut() -> Option<Board> + Send + 'static, program: impl Fn() -> Command) -> io::Result<()> {
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // No other thread may draw meanwhile.
        let _screen = io::stdout().lock();
        give_terminal_back();
        usual(panic);

        std::process::exit(101);
    }));
    let is_lent = Arc::new(AtomicBool::new(false));
    let for_signal = is_lent.clone();
    os::on_interrupt(move || {
        if !for_signal.load(Ordering::Relaxed) {
            give_terminal_back();
            std::process::exit(SIGNALLED);
        }
    })?;
    let terminal = take_terminal().inspect_err(|_| give_terminal_back())?;
    let (sender, news) = mpsc::channel();
    let boards = sender.clone();
    thread::Builder::new()
        .spawn(move || {
            while look().is_none_or(|board| boards.send(News::Board(board)).is_ok()) {
                thread::sleep(LOOK_EVERY);
            }
        })
        .inspect_err(|_| give_terminal_back())?;
    let running = serve(terminal, &program, &sender, &news, &is_lent);
    give_terminal_back();
    // A reply that was sent just before `q` must not be cut off, or fail in silence.
    running?.into_iter().for_each(|thread| drop(thread.join()));
    let done = news.try_iter().filter_map(|one| if let News::Done(done) = one { Some(done) } else { None });
    done.filter(|done| done.code != Some(0)).try_for_each(|done| write!(io::stderr(), "{}", done.output))
}

/// Returns the threads of the commands that it has started.
fn serve(
    mut terminal: DefaultTerminal,
    program: &impl Fn() -> Command,
    sender: &mpsc::Sender<News>,
    news: &mpsc::Receiver<News>,
    is_lent: &AtomicBool,
) -> io::Result<Vec<thread::JoinHandle<bool>>> {
    let (mut screen, mut is_stale) = (Screen::default(), true);
    let has_colour = env::text("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut running = Vec::new();
    while !screen.has_quit {
        // A key is taken first, so that it acts on what was drawn.
        let wait = if is_stale { Duration::ZERO } else { KEY_WAIT };
        let event = event::poll(wait)?.then(event::read).transpose()?;
        is_stale |= event.is_some();
        match event.and_then(|event| screen.take(&event, Instant::now())) {
            Some(order) if order.showing == Showing::Itself => {
                is_lent.store(true, Ordering::Relaxed);
                give_terminal_back();
                screen.finish(lend_terminal(program, order));
                terminal = take_terminal()?;
                is_lent.store(false, Ordering::Relaxed);
            }
            Some(order) => {
                let (command, sender) = (program(), sender.clone());
                running.push(
                    thread::Builder::new().spawn(move || sender.send(News::Done(carry_out(command, order))).is_ok())?,
                );
            }
            None => {}
        }
        for one in news.try_iter() {
            match one {
                News::Board(board) => screen.show(board, Instant::now()),
                News::Done(done) => screen.finish(done),
            }
            is_stale = true;
        }
        std::mem::take(&mut is_stale).then(|| terminal.draw(|frame| screen.draw(frame, has_colour))).transpose()?;
    }
    Ok(running)
}

fn carry_out(mut command: Command, order: Order) -> Done {
    order.folder.iter().for_each(|folder| _ = command.current_dir(folder));
    command.args(&order.arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let ran = command.spawn().and_then(|mut child| {
        // A command that refuses early does not read it.
        child.stdin.take().map(|mut stdin| stdin.write_all(order.input.as_deref().unwrap_or_default().as_bytes()));
        child.wait_with_output()
    });
    match ran {
        Ok(ran) => {
            let output =
                anstream::adapter::strip_str(&String::from_utf8_lossy(&[ran.stderr, ran.stdout].concat())).to_string();
            Done { order, code: ran.status.code(), output }
        }
        Err(error) => Done { order, code: None, output: error.to_string() },
    }
}

/// What it says where it cannot attach would be gone with the screen, so it is then asked again.
fn lend_terminal(program: &impl Fn() -> Command, order: Order) -> Done {
    match program().args(&order.arguments).status() {
        Ok(status) if status.success() => Done { order, code: Some(0), output: String::new() },
        _ => carry_out(program(), order),
    }
}
