//! Starting without Rust's runtime. To name a stack overflow, that reads the process's memory map and gives every
//! thread a second stack, which is a tenth of a hook's time. What else it does is done here.

/// Defines the program's entry point, in a crate that is `no_main` under the first condition below. Elsewhere the
/// standard library may get its arguments only from the runtime.
#[doc(hidden)]
#[macro_export]
macro_rules! entry_point {
    ($run:path) => {
        // SAFETY: under `no_main`, nothing else has this name.
        #[unsafe(no_mangle)]
        #[cfg(all(target_env = "gnu", not(test)))]
        extern "C" fn main() -> i32 {
            $crate::os::start($run)
        }

        #[cfg(any(not(target_env = "gnu"), test))]
        fn main() {
            $crate::os::start($run)
        }
    };
}

/// `run` returns the exit code.
pub fn start(run: fn() -> u8) -> ! {
    // SAFETY: ignoring a signal installs no handler. Children get the default back when they are spawned.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // A closed standard stream would give its number to the next file, and what we print would go into a record.
    // SAFETY: this only asks about the descriptor, which need not be open.
    while (0..=2).any(|stream| unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1) {
        // Not through `File`, whose descriptors close when a child is run.
        // SAFETY: the path is a C string, and the descriptor is meant to stay open.
        if unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_RDWR) } == -1 {
            std::process::abort();
        }
    }
    std::process::exit(std::panic::catch_unwind(run).map_or(101, i32::from))
}
