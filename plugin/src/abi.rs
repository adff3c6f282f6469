//! `include/ctxswitch.h` in Rust, and the JSON of a backend's methods.
#![allow(missing_docs)]

use std::ffi::{c_char, c_void};
use std::time::Duration;

use ctxswitch_core::{Line, Pane, Pid, Tab};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
pub const STDOUT: i32 = 1;
pub const STDERR: i32 = 2;
pub const UNSUPPORTED: i32 = -1;
pub const FAILED: i32 = -2;

pub type Write = unsafe extern "C" fn(*mut c_void, i32, *const u8, usize);
pub type EntryPoint = unsafe extern "C" fn(*const c_char, *const u8, usize, Write, *mut c_void) -> i32;

/// Each method gets the fields that it needs.
#[derive(Default, Serialize, Deserialize)]
pub struct Arguments {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pane: Option<Pane>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Pid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<Line>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tab: Option<Tab>,
    pub budget_ms: u64,
}

impl Arguments {
    pub fn budget(&self) -> Duration {
        Duration::from_millis(self.budget_ms)
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fallible<T> {
    Ok(T),
    Error(ctxswitch_core::BackendError),
}

/// # Safety
/// Unless `length` is 0, `bytes` must point to that many bytes that stay as they are for `'a`.
pub unsafe fn slice<'a>(bytes: *const u8, length: usize) -> &'a [u8] {
    // SAFETY: the caller's promise. C may pass null for nothing.
    if bytes.is_null() || length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(bytes, length) } }
}
