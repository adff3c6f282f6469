//! The manual's links. `tests/live/guides.rs` runs its commands.

use std::path::{Path, PathBuf};

use crate::common::read;

pub fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let folders =
        ["", "docs", "docs/guides", "docs/reference"].map(|folder| std::fs::read_dir(root.join(folder)).unwrap());
    let paths = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .map(|path| (path.clone(), read(path)))
        .collect()
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(|c: char| !(c.is_alphanumeric() || " -_".contains(c)), "").replace(' ', "-")
    };
    let mut broken = Vec::new();
    for (path, text) in pages() {
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|link| !link.contains("://"))
        {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_place = || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == place);
            broken.extend(
                (!target.exists() || !(place.is_empty() || has_place())).then(|| format!("{}: {link}", path.display())),
            );
        }
    }
    assert_eq!(broken, [""; 0]);
}
