//! What only an interactive session shows or fires.

use ctxswitch_claude::event::Event::{self, *};
use serde_json::json;

use super::after_tool::{blocks, notes, stops, tells_user};
use super::before_tool::decides;
use crate::differential::row::Effect::*;
use crate::differential::row::*;
use crate::harness::agent::{Move, bash};

const RAN: Effect = Made("call");

fn titles(event: Event, word: &str) -> Script {
    prints(event, json!({"terminalSequence": format!("\x1b]2;{word}\x07")}))
}

pub fn messages() -> Vec<Row> {
    let one = |name: &str, scripts: &[Script], effects| {
        row(format!("{}: {name}", scripts[0].hook.event), [allowed_call()], scripts, effects)
    };
    let cleared = |name: &str, scripts: &[Script], effects| {
        row(format!("{}: {name}", scripts[0].hook.event), [Step::Command("/clear"), turn([])], scripts, effects)
    };
    let forbidden = prints(Stop, json!({"terminalSequence": "\x1b[2J"}));
    vec![
        one("exit 0 with text", &[prints(PreToolUse, "@out").exit(0)], &[RAN]),
        one("exit 1", &[prints(PreToolUse, "@out").exit(1)], &[RAN, User("err")]),
        one("exit 1 with two lines", &[runs(PreToolUse, "echo @first >&2").exit(1)], &[RAN, User("first")])
            .but_as_handlers(&[RAN, User("first"), User("err")]),
        one("exit 127", &[runs(PreToolUse, "@missing")], &[RAN, User("missing")])
            .but_as_handlers(&[Model("missing"), User("missing")]),
        one("a signal", &[runs(PreToolUse, "echo @err >&2; kill -KILL $$")], &[RAN, User("err")]),
        one("exit 2", &[exits(PreToolUse, 2)], &[Model("err"), User("err")]),
        one("a message, then exit 1", &[tells_user(PreToolUse).exit(1)], &[RAN, User("say")]),
        one("allow", &[decides("allow")], &[RAN]),
        one("an order to stop", &[stops(PostToolUse)], &[RAN, Halted, User("stop"), Model("stop")]),
        one("block, then exit 2", &[blocks(PostToolUse).exit(2)], &[RAN, Model("why"), User("why")]),
        one("block, then exit 2", &[blocks(Stop).exit(2)], &[RAN, Continued, Model("why"), User("why")]),
        one("context", &[notes(Stop)], &[RAN, Continued, Model("note"), User("note")]),
        one("exit 1", &[exits(Stop, 1)], &[RAN, User("err")]),
        one("a window title", &[titles(Stop, "@title")], &[RAN, User("title")]),
        one("a window title beside a forbidden sequence", &[forbidden, titles(Stop, "@title")], &[RAN, User("title")]),
        one("exit 2", &[exits(UserPromptSubmit, 2)], &[Halted, User("err")]),
        one("a session title", &[says(UserPromptSubmit, json!({"sessionTitle": "@title"}))], &[RAN, User("title")]),
        cleared(
            "a message beside exit 2",
            &[tells_user(SessionStart), exits(SessionStart, 2)],
            &[User("say"), User("err")],
        ),
        cleared("block, then exit 2", &[blocks(SessionStart).exit(2)], &[User("why")]),
    ]
}

pub fn dialogs() -> Vec<Row> {
    let fields = json!({"permissionDecision": "defer", "additionalContext": "@note", "updatedInput": {"command": "touch @new.made"}});
    let deferral = says_with(PreToolUse, fields, json!({"systemMessage": "@say"}));
    // The notification comes only once the dialog has been open for some seconds.
    let unanswered = [exits(PermissionRequest, 2), titles(Notification, "@title").matcher("permission_prompt")];
    vec![
        row("ask", [allowed_call()], [decides("ask")], &[Dialog, Halted, User("ask")]),
        row("defer with other fields", [allowed_call()], [deferral], &[RAN, Model("note"), User("say")]),
        row("ask beside defer", [allowed_call()], [decides("ask"), decides("defer")], &[Dialog, Halted, User("ask")]),
        row("allow beside defer", [unlisted_call()], [decides("allow"), decides("defer")], &[Dialog, Halted])
            .or_by_timing(&[RAN]),
        row("PermissionRequest: exit 2", [unlisted_call()], unanswered, &[Dialog, Halted, User("title")]),
    ]
}

pub fn interruptions() -> Vec<Row> {
    let escape = || [Step::Escape(vec![bash("touch @call.made")])];
    let slow = |event| runs(event, "sleep 12; touch @end.made");
    vec![
        row("Esc during a script", escape(), [slow(PreToolUse), tells_user(Interrupt)], &[]),
        row("Esc, and exit 2 at the interrupt", escape(), [slow(PostToolUse), blocks(Interrupt).exit(2)], &[RAN]),
    ]
}

pub fn teammates() -> Vec<Row> {
    let job =
        json!({"description": "A job", "prompt": "Do the job", "subagent_type": "general-purpose", "name": "mate"});
    let steps = [Step::Launch(Move::Call("Agent", job)), Step::TurnsUntilTold("why")];
    vec![row("TeammateIdle: block, then exit 2", steps, [blocks(TeammateIdle).exit(2)], &[Model("why")])]
}

pub fn folders() -> Vec<Row> {
    vec![row(
        "DirectoryAdded: a message beside exit 2",
        [Step::Shell("mkdir ../other"), Step::Command("/add-dir ../other"), Step::TurnsUntilTold("say")],
        [tells_user(DirectoryAdded).matcher("slash_command"), exits(DirectoryAdded, 2)],
        &[Model("say")],
    )]
}
