//! The library's side of the boundary, which [`export!`](crate::export) expands to.
#![allow(missing_docs)]

use std::ffi::{CStr, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::Serialize;

use crate::abi::{self, Arguments, Fallible};
pub use crate::abi::{VERSION, Write};
use crate::{BackendError, Handler, Launcher, Multiplexer, Response};

/// # Safety
/// The arguments must be as `ctxswitch.h` describes them.
pub unsafe fn serve(
    method: *const c_char,
    input: *const u8,
    length: usize,
    write: Write,
    sink: *mut c_void,
    answer: impl FnOnce(&str, &[u8]) -> Option<Response>,
) -> i32 {
    // SAFETY: `method` is a C string and `input` has `length` bytes, both for the whole call.
    let (method, input) = unsafe { (CStr::from_ptr(method), abi::slice(input, length)) };
    let response = match catch_unwind(AssertUnwindSafe(|| answer(method.to_str().ok()?, input))) {
        Ok(Some(response)) => response,
        Ok(None) => return abi::UNSUPPORTED,
        Err(cause) => {
            let message = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref().copied());
            Response { code: abi::FAILED, ..Response::block(format!("panicked: {}", message.unwrap_or("no message"))) }
        }
    };
    for (stream, text) in [(abi::STDOUT, &response.stdout), (abi::STDERR, &response.stderr)] {
        // SAFETY: this is the calling thread, during the call, and `write` copies the bytes.
        unsafe { write(sink, stream, text.as_ptr(), text.len()) };
    }
    response.code
}

fn json(value: impl Serialize) -> Option<Response> {
    serde_json::to_string(&value).ok().map(Response::reply)
}

fn fallible(result: Result<impl Serialize, BackendError>) -> Option<Response> {
    json(result.map_or_else(Fallible::Error, Fallible::Ok))
}

pub fn handler(handler: &impl Handler, method: &str, input: &[u8]) -> Option<Response> {
    (method == "hook").then(|| handler.handle(input))
}

pub fn multiplexer(multiplexer: &impl Multiplexer, method: &str, input: &[u8]) -> Option<Response> {
    let arguments: Arguments = serde_json::from_slice(input).ok()?;
    let (pane, text, budget) = (arguments.pane.as_ref(), arguments.text.as_ref(), arguments.budget());
    match method {
        "nominate" => json(multiplexer.nominate()),
        "view" => fallible(multiplexer.view(pane?, arguments.host?, budget)),
        "paste" => json(multiplexer.paste(pane?, text?, budget)),
        "enter" => json(multiplexer.enter(pane?, budget)),
        "notify" => pane.zip(text).map(|(pane, text)| multiplexer.notify(pane, text, budget)).and_then(json),
        _ => None,
    }
}

pub fn launcher(launcher: &impl Launcher, method: &str, input: &[u8]) -> Option<Response> {
    let arguments: Arguments = serde_json::from_slice(input).ok()?;
    let (pane, budget) = (arguments.pane.as_ref(), arguments.budget());
    match method {
        "open" => fallible(launcher.open(arguments.tab.as_ref()?, budget)),
        "close" => fallible(launcher.close(pane?, budget)),
        "keep_open" => pane.map(|pane| launcher.keep_open(pane, budget)).and_then(json),
        _ => None,
    }
}
