//! The release's packages, installed as a user does it, with no Rust on the PATH. Start these with `tests/packages`.
//!
//! The earlier release is the same binary under a lower number. `upgrade.rs` covers a change of the program itself.

use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;

use ctxswitch_rules::Pid;
use ctxswitch_sys::env;
use serde_json::{Map, Value, json};
use tiny_http::{Response, Server};

use crate::harness::agent::Move;
use crate::harness::{Cleanup, Gate, Sandbox, Setup, TASK, signal, wait_for};

const RESETS: usize = 3;
const EARLIER: &str = "0.0.0";
const TODAY: &str = env!("CARGO_PKG_VERSION");
const ARCH: &str = std::env::consts::ARCH;
const PLATFORM: &str = if cfg!(target_arch = "x86_64") { "ctxswitch-linux-x64" } else { "ctxswitch-linux-arm64" };

/// What `tests/packages` has gathered: the release, the earlier one's npm packages, and pnpm.
fn gathered() -> PathBuf {
    env::path("CTXSWITCH_LIVE_PACKAGES").expect("start these tests with tests/packages")
}

fn tarball(name: &str, version: &str) -> PathBuf {
    gathered().join(format!("{name}-{version}.tgz"))
}

/// A registry's answer for a package, if it was built.
fn listing(registry: &str, name: &str) -> Option<Value> {
    let mut versions = Map::new();
    for version in [EARLIER, TODAY] {
        let read = Command::new("tar").arg("-xOf").arg(tarball(name, version)).arg("package/package.json").output();
        let mut manifest: Value = serde_json::from_slice(&read.unwrap().stdout).ok()?;
        manifest["dist"] = json!({"tarball": format!("{registry}/{name}-{version}.tgz")});
        manifest["hasInstallScript"] = manifest["scripts"].is_object().into();
        versions.insert(version.into(), manifest);
    }
    Some(json!({"name": name, "dist-tags": {"latest": TODAY}, "versions": versions}))
}

/// The address of a stand-in for an npm registry, on loopback.
static REGISTRY: LazyLock<String> = LazyLock::new(|| {
    let server = Server::http("127.0.0.1:0").unwrap();
    let address = format!("http://{}", server.server_addr());
    let registry = address.clone();
    std::thread::spawn(move || {
        for request in server.incoming_requests() {
            let name = request.url().trim_start_matches('/');
            let body = match name.ends_with(".tgz") {
                true => std::fs::read(gathered().join(name)).ok(),
                false => listing(&registry, name).map(|listing| listing.to_string().into_bytes()),
            };
            let status = if body.is_some() { 200 } else { 404 };
            drop(request.respond(Response::from_data(body.unwrap_or_default()).with_status_code(status)));
        }
    });
    address
});

/// The user's PATH is `~/.local/bin`, and a folder with each of this machine's programs but Rust's and ours.
const WITHOUT_RUST: &str = "export PATH=\"$HOME/.local/bin:$HOME/programs\"";

fn furnish(sandbox: &Sandbox) {
    let programs = sandbox.root.join("home/programs");
    std::fs::create_dir(&programs).unwrap();
    let command = sandbox.command("sh");
    let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path).unwrap();
    let folders = [gathered().join("bin")].into_iter().chain(std::env::split_paths(path));
    for program in folders.flat_map(std::fs::read_dir).flatten().flatten() {
        let name = program.file_name();
        if !["cargo", "rust", "ctxswitch"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            // The first of a name wins, as on the PATH.
            let _ = symlink(program.path(), programs.join(name));
        }
    }
    sandbox.write("home/.npmrc", &format!("registry={}\naudit=false\nfund=false\nupdate-notifier=false\n", *REGISTRY));
    sandbox.write("project/package.json", "{}");
    assert_eq!(sh(sandbox, "for name in cargo rustc ctxswitch; do command -v $name; done; true"), "");
    assert_eq!(sh(sandbox, "npm prefix --global"), sandbox.root.join("home/.local").to_str().unwrap());
}

fn attempt(sandbox: &Sandbox, line: &str) -> Output {
    let mut command = sandbox.command("sh");
    command.env("npm_config_prefix", sandbox.root.join("home/.local")).env("PACKAGES", gathered());
    command.args(["-c", &format!("{WITHOUT_RUST}; {line}")]).output().unwrap()
}

/// Runs a line that the user types, which must succeed, and returns what it prints.
#[track_caller]
fn sh(sandbox: &Sandbox, line: &str) -> String {
    let output = attempt(sandbox, line);
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[track_caller]
fn assert_complains(output: &Output, part: &str) {
    assert!(String::from_utf8_lossy(&output.stderr).contains(part), "no {part:?} in {output:?}");
}

/// A user's machine, with no session.
fn machine() -> (Sandbox, Cleanup) {
    let (_, sandbox, cleanup) =
        Setup { install: furnish, ..Setup::new("native", "") }.prepare(|_| Move::Say("".into()));
    (sandbox, cleanup)
}

fn settings(sandbox: &Sandbox) -> String {
    std::fs::read_to_string(sandbox.project().join(".claude/settings.local.json")).unwrap_or_default()
}

/// The program that the hooks are given, which must be a native one.
fn hooks_binary(sandbox: &Sandbox) -> PathBuf {
    let settings: Value = serde_json::from_str(&settings(sandbox)).unwrap();
    let binary = PathBuf::from(settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap());
    assert!(binary.starts_with(&sandbox.root), "{binary:?}");
    assert!(std::fs::read(&binary).unwrap().starts_with(b"\x7fELF"), "{binary:?} is no native binary");
    binary
}

fn inode(path: impl AsRef<Path>) -> Option<u64> {
    Some(std::fs::metadata(path).ok()?.ino())
}

#[derive(Clone, Copy)]
enum Way {
    Archive,
    Global,
    /// The upgrade skips the script that the first install ran.
    GlobalThenWithoutScripts,
    GlobalWithoutScripts,
    /// From the two files, with no registry.
    Tarballs,
    Local,
    Pnpm,
}

impl Way {
    fn add(self, version: &str) -> String {
        match self {
            Self::Archive => format!(
                "mkdir -p ~/.local && tar -xzf \"$PACKAGES\"/ctxswitch-*-{ARCH}-unknown-linux-gnu.tar.gz \
                 -C ~/.local --strip-components 1"
            ),
            Self::GlobalThenWithoutScripts if version == EARLIER => Self::Global.add(version),
            Self::Global => format!("npm install --global ctxswitch@{version}"),
            Self::GlobalWithoutScripts | Self::GlobalThenWithoutScripts => {
                format!("npm install --global --ignore-scripts ctxswitch@{version}")
            }
            Self::Tarballs => format!(
                "cd \"$PACKAGES\" && npm install --global --offline ./{PLATFORM}-{version}.tgz ./ctxswitch-{version}.tgz"
            ),
            Self::Local => format!("npm install --save-dev ctxswitch@{version}"),
            // pnpm keeps an unused version for a week, and would link both to one file in its store.
            Self::Pnpm => format!(
                "pnpm add --config.modules-cache-max-age=0 --package-import-method=copy --save-dev ctxswitch@{version}"
            ),
        }
    }

    fn remove(self) -> String {
        match self {
            Self::Archive => "rm ~/.local/bin/ctxswitch".into(),
            Self::Tarballs => format!("npm uninstall --global ctxswitch {PLATFORM}"),
            Self::Local => "npm uninstall ctxswitch".into(),
            Self::Pnpm => "pnpm remove ctxswitch".into(),
            _ => "npm uninstall --global ctxswitch".into(),
        }
    }

    fn ctxswitch(self, sandbox: &Sandbox, arguments: &str) -> Value {
        let folder = if matches!(self, Self::Local | Self::Pnpm) { "node_modules/.bin/" } else { "" };
        serde_json::from_str(&sh(sandbox, &format!("{folder}ctxswitch {arguments} --json"))).unwrap()
    }

    fn install(self, sandbox: &Sandbox) {
        furnish(sandbox);
        sh(sandbox, &self.add(EARLIER));
        assert_eq!(self.ctxswitch(sandbox, "install 60k")["changed"], true);
    }
}

fn a_chain_survives(way: Way, install: fn(&Sandbox)) {
    let gate = Gate::default();
    let held = gate.clone();
    let live = Setup { install, before: WITHOUT_RUST, ..Setup::new("native", "") }.start(move |heard| {
        // The first reply is what proves that the handoff has arrived.
        if heard.resets() == 1 && heard.replies > 0 {
            held.pass();
        }
        heard.work(RESETS as u32)
    });
    let sandbox = &live.sandbox;
    let (binary, written) = (hooks_binary(sandbox), settings(sandbox));
    let supervisors_file = || inode(format!("/proc/{}/exe", live.supervisor()));

    live.submit(TASK);
    gate.hold(|| {
        live.resumed(0);
        let earlier = inode(&binary);
        assert_eq!(supervisors_file(), earlier);
        sh(sandbox, &way.add(TODAY));
        assert_ne!(inode(hooks_binary(sandbox)), earlier, "the upgrade replaces what the hooks call");
    });
    let requests: Vec<Value> = (0..RESETS).map(|index| live.resumed(index)).collect();
    assert!(requests.iter().all(|request| request["backend"] == "native"), "{requests:#?}");
    assert!(requests.windows(2).all(|pair| pair[0]["new_session_id"] == pair[1]["session_id"]), "{requests:#?}");
    assert!(live.told(&format!("this is reset {RESETS};")).told.contains(TASK));
    live.see("All done.");
    wait_for("the new binary to supervise", || (supervisors_file() == inode(&binary)).then_some(()));
    assert_eq!(way.ctxswitch(sandbox, "install")["changed"], false);
    assert_eq!(settings(sandbox), written);

    let report = way.ctxswitch(sandbox, "uninstall");
    assert!(report["changed"] == true && report["mod_removed"] == true, "{report:#}");
    assert!(!settings(sandbox).contains("ctxswitch"), "{}", settings(sandbox));
    sh(sandbox, &way.remove());
    assert!(!binary.exists());
    assert!(!attempt(sandbox, "command -v ctxswitch").status.success());
}

macro_rules! chains {
    ($($name:ident: $way:ident,)*) => {$(
        #[test]
        #[ignore = "needs the packages; run tests/packages"]
        fn $name() {
            a_chain_survives(Way::$way, |sandbox| Way::$way.install(sandbox));
        }
    )*};
}

chains! {
    a_chain_survives_an_upgrade_from_the_archive: Archive,
    a_chain_survives_a_global_upgrade: Global,
    a_chain_survives_an_upgrade_that_skips_the_script: GlobalThenWithoutScripts,
    a_chain_survives_an_upgrade_where_no_script_ever_ran: GlobalWithoutScripts,
    a_chain_survives_an_upgrade_from_tarballs: Tarballs,
    a_chain_survives_a_local_upgrade: Local,
    a_chain_survives_an_upgrade_by_pnpm: Pnpm,
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn the_archive_brings_the_manuals_and_leaves_the_users_folders_as_they_are() {
    let (sandbox, _cleanup) = machine();
    sh(&sandbox, "mkdir -p ~/.local ~/elsewhere && mkdir -m 700 ~/.local/share && ln -s ~/elsewhere ~/.local/bin");
    sh(&sandbox, &Way::Archive.add(TODAY));

    let share = sandbox.root.join("home/.local/share");
    assert_eq!(share.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(sh(&sandbox, "~/elsewhere/ctxswitch --version"), format!("ctxswitch {TODAY}"));
    for (file, command) in [
        ("man/man1/ctxswitch.1", "man"),
        ("bash-completion/completions/ctxswitch", "completions bash"),
        ("zsh/site-functions/_ctxswitch", "completions zsh"),
        ("fish/vendor_completions.d/ctxswitch.fish", "completions fish"),
        ("powershell/completions/ctxswitch.ps1", "completions powershell"),
    ] {
        let packed = std::fs::read_to_string(share.join(file)).unwrap();
        assert_eq!(packed.trim(), sh(&sandbox, &format!("ctxswitch {command}")), "{file}");
    }
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn each_package_loads_a_library_and_needs_only_an_old_glibc() {
    let manual = include_str!("../../docs/guides/handlers.md");
    let source = manual.split("```c\n").nth(1).unwrap().split("```").next().unwrap();
    for way in [Way::Archive, Way::Global, Way::Tarballs, Way::Local, Way::Pnpm] {
        let (sandbox, _cleanup) = machine();
        sh(&sandbox, &way.add(TODAY));
        way.ctxswitch(&sandbox, "install");
        sandbox.write("home/mine.c", source);
        sandbox.write("home/ctxswitch.h", include_str!("../../plugin/include/ctxswitch.h"));
        sh(&sandbox, "cc -shared -fPIC -o ~/libmine.so ~/mine.c && chmod 755 ~/libmine.so");
        let library = sandbox.root.join("home/libmine.so");
        let config = format!("[[handler]]\nname = 'mine'\nevents = ['UserPromptSubmit']\nlibrary = {library:?}");
        sandbox.write("home/.config/ctxswitch/config.toml", &config);

        let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": "one", "cwd": sandbox.project()});
        let binary = hooks_binary(&sandbox);
        let said = sh(&sandbox, &format!("echo '{payload}' | CLAUDE_CODE_ENTRYPOINT=sdk-cli {binary:?} hook"));
        assert!(said.contains("Sent by C: "), "{said}");
        let newest = sh(&sandbox, &format!("grep -aoE 'GLIBC_2\\.[0-9]+' {binary:?} | sort -V | tail -n 1"));
        assert_eq!(newest, "GLIBC_2.17");
    }
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn a_global_install_runs_by_name_without_node() {
    for way in [Way::Global, Way::Tarballs] {
        let (sandbox, _cleanup) = machine();
        sh(&sandbox, &way.add(TODAY));
        assert_eq!(sh(&sandbox, "PATH=~/.local/bin ctxswitch --version"), format!("ctxswitch {TODAY}"));
    }
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn npx_and_dlx_give_the_hooks_a_copy_that_outlasts_their_caches() {
    let (sandbox, _cleanup) = machine();
    let copy = sandbox.root.join("home/.local/share/ctxswitch/ctxswitch");
    for runner in ["npx --yes", "pnpm dlx"] {
        sh(&sandbox, &format!("{runner} ctxswitch install"));
        assert_eq!(hooks_binary(&sandbox), copy);
    }
    for way in [Way::GlobalWithoutScripts, Way::Pnpm] {
        sh(&sandbox, &way.add(TODAY));
        sh(&sandbox, "PATH=node_modules/.bin:$PATH ctxswitch install");
        assert_ne!(hooks_binary(&sandbox), copy);
    }
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn the_launcher_names_a_platform_package_that_is_missing_or_of_another_version() {
    let (sandbox, _cleanup) = machine();
    sh(&sandbox, "npm install --omit=optional ctxswitch");
    let missing = attempt(&sandbox, "node_modules/.bin/ctxswitch status");
    assert_eq!(missing.status.code(), Some(1));
    assert_complains(&missing, &format!("the package {PLATFORM}, which holds the binary, is missing"));

    sh(&sandbox, &format!("npm install --global --offline \"$PACKAGES\"/ctxswitch-{TODAY}.tgz"));
    sh(&sandbox, &format!("npm install --global {PLATFORM}@{EARLIER}"));
    assert_complains(&attempt(&sandbox, "ctxswitch status"), &format!("but {PLATFORM} is {EARLIER}"));
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn the_launcher_passes_on_the_exit_code_and_a_signal() {
    let (sandbox, _cleanup) = machine();
    sh(&sandbox, &Way::GlobalWithoutScripts.add(TODAY));
    let refused = attempt(&sandbox, "ctxswitch 'no such ü'");
    assert_eq!(refused.status.code(), Some(2));
    assert_complains(&refused, "no such ü");

    // The hook waits for the end of its input.
    let mut command = sandbox.command(sandbox.root.join("home/.local/bin/ctxswitch"));
    let mut launcher = command.arg("hook").stdin(Stdio::piped()).spawn().unwrap();
    let _input = launcher.stdin.take();
    let child: u32 = wait_for("the binary to start", || {
        let found = Command::new("pgrep").args(["-x", "ctxswitch", "-P", &launcher.id().to_string()]).output().unwrap();
        String::from_utf8_lossy(&found.stdout).trim().parse().ok()
    });
    signal("-TERM", Pid(launcher.id()));
    assert!(!launcher.wait().unwrap().success());
    assert!(!Path::new(&format!("/proc/{child}")).exists());
}

#[test]
#[ignore = "needs the packages; run tests/packages"]
fn through_either_launcher_a_link_keeps_its_name_and_a_claim_its_script() {
    for way in [Way::Global, Way::GlobalWithoutScripts] {
        let (sandbox, _cleanup) = machine();
        sh(&sandbox, &way.add(TODAY));
        let help = sh(&sandbox, "ln -s ctxswitch ~/.local/bin/context-reset && context-reset --help");
        assert!(help.contains("--target-project"), "{help}");

        sandbox.write("project/TODO.md", "- [ ] T1 one\n- [ ] T2 two\n");
        let second = sh(&sandbox, "ctxswitch task next --session a >/dev/null; ctxswitch task next --session b; true");
        assert!(second.contains("T2"), "{second}");
    }
}
