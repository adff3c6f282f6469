//! Write a ctxswitch hook handler or backend as a shared library, in safe Rust.
//!
//! Make a crate with `crate-type = ["cdylib"]`, implement [`Handler`] or [`Multiplexer`], and call [`export!`] once.
//! Only bytes cross the boundary (`include/ctxswitch.h`), so a library need not be built with ctxswitch's compiler.
//!
//! What this page lists is stable, as is the header.
#![deny(missing_docs)]
#![allow(unsafe_code)]

mod abi;
mod handler;
#[doc(hidden)]
pub mod host;
#[doc(hidden)]
pub mod loader;
#[doc(hidden)]
pub mod sdk;

pub use ctxswitch_core::{
    Activity, BackendError, Colour, Cursor, Delivery, Launcher, Line, Multiplexer, Obstacle, Opened, Pane, Pid,
    SessionId, Tab, View,
};
pub use handler::{Handler, Response};

/// Exports the library's entry points. Each expression is evaluated for every call.
///
/// Write `export!(handler = MyHandler)`, `export!(multiplexer = MyMux)`, or
/// `export!(multiplexer = MyMux, launcher = MyMux)` for one that can open tabs too.
#[macro_export]
macro_rules! export {
    ($($role:ident = $value:expr),+ $(,)?) => {
        #[unsafe(no_mangle)]
        extern "C" fn ctxswitch_abi_version() -> u32 {
            $crate::sdk::VERSION
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn ctxswitch_call(
            method: *const ::std::ffi::c_char,
            input: *const u8,
            length: usize,
            write: $crate::sdk::Write,
            sink: *mut ::std::ffi::c_void,
        ) -> i32 {
            let answer = |method: &str, input: &[u8]| None$(.or_else(|| $crate::sdk::$role(&$value, method, input)))+;
            // SAFETY: the caller keeps the contract in ctxswitch.h, and that is what `serve` asks for.
            unsafe { $crate::sdk::serve(method, input, length, write, sink, answer) }
        }
    };
}
