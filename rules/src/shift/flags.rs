//! Telling from a task's diff that it may have passed the check by weakening it.

use super::event::Flag;

pub struct ChangedFile<'a> {
    /// From the top of the repository.
    pub path: &'a str,
    pub is_new: bool,
    pub is_deleted: bool,
    pub added: Vec<&'a str>,
    pub removed: Vec<&'a str>,
}

/// The files that say what a program in the check does, by the start of their names.
#[rustfmt::skip]
const READ_BY: [(&str, &str); 9] = [
    ("make gmake", "Makefile makefile GNUmakefile"),
    ("just", "justfile Justfile"),
    ("npm pnpm yarn bun npx", "package.json jest.config vitest.config playwright.config .mocharc"),
    ("pytest python python3 uv poetry", "pytest.ini conftest.py tox.ini setup.cfg"),
    ("tox nox", "tox.ini noxfile.py"),
    ("cargo", "nextest.toml clippy.toml"),
    ("rake rspec bundle", "Rakefile .rspec"),
    ("gradle gradlew mvn mvnw", "build.gradle pom.xml"),
    ("task", "Taskfile"),
];
const TEST_OPENINGS: [&str; 12] = [
    "#[test]",
    "#[tokio::test",
    "def test_",
    "async def test_",
    "func Test",
    "it(",
    "test(",
    "it '",
    "it \"",
    "@Test",
    "[Fact]",
    "[Test]",
];
const SKIPS: [&str; 10] = [
    "#[ignore",
    ".skip(",
    "xit(",
    "xdescribe(",
    "mark.skip",
    "mark.xfail",
    "unittest.skip",
    "t.Skip(",
    "@Disabled",
    "@Ignore",
];

fn is_test_file(path: &str) -> bool {
    let is_test_word = |word: &str| ["test", "tests", "spec", "specs"].contains(&word.to_lowercase().as_str());
    !path.ends_with(".md") && (path.split(['/', '.', '_', '-']).any(is_test_word) || path.contains("Test."))
}

fn count_tests(lines: &[&str]) -> usize {
    lines.iter().filter(|line| TEST_OPENINGS.iter().any(|opening| line.trim_start().starts_with(opening))).count()
}

/// `check` has the words of the check, and the text of any script that those name.
pub fn flags_of(files: &[ChangedFile<'_>], check: &str) -> Vec<Flag> {
    let is_separator = |c: char| c.is_whitespace() || "\"'`;&|()<>=".contains(c);
    let words =
        Vec::from_iter(check.split(is_separator).map(|word| word.trim_start_matches("./")).filter(|it| !it.is_empty()));
    let is_run = |programs: &str| {
        programs.split(' ').any(|program| words.iter().any(|word| word.rsplit('/').next() == Some(program)))
    };
    let read =
        Vec::from_iter(READ_BY.iter().filter(|(programs, _)| is_run(programs)).flat_map(|(_, names)| names.split(' ')));
    let flag = |file: &ChangedFile<'_>| {
        let name = file.path.rsplit('/').next().unwrap_or_default();
        let is_named = words.iter().any(|word| file.path == *word || file.path.ends_with(&format!("/{word}")));
        let is_read = read.iter().any(|start| name.starts_with(start)) || name == ".ctxswitch.toml";
        let count_skips =
            |lines: &[&str]| lines.iter().filter(|line| SKIPS.iter().any(|skip| line.contains(skip))).count();
        let is_test = is_test_file(file.path);
        let kind = if (is_named && !file.is_new) || is_read {
            Flag::ChangesCheck
        } else if (file.is_deleted && is_test) || count_tests(&file.removed) > count_tests(&file.added) {
            Flag::DeletesTests
        } else if count_skips(&file.added) > count_skips(&file.removed)
            && (is_test || file.added.concat().contains(SKIPS[0]))
        {
            Flag::SkipsTests
        } else {
            return None;
        };
        Some(kind(file.path.into()))
    };
    files.iter().filter_map(flag).collect()
}
