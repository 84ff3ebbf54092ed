//! The manual's `console` blocks run, and print what they show.

use test_support::manual::{pages, run_commands};

use crate::*;

#[test]
fn every_command_prints_what_is_shown() {
    // metric-lab's tests run its page, since cargo builds no other package's binary for these.
    let pages = pages().into_iter().filter(|page| !page.ends_with("lab.md"));
    assert!(pages.map(|page| run_commands(&page, BINARY)).sum::<usize>() >= 20);
}

#[test]
fn every_link_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        kept.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(file.exists(), "{}: {link}", page.display());
            if !heading.is_empty() {
                let target = std::fs::read_to_string(file).unwrap();
                let mut headings = target.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|it| anchor(it) == heading), "{}: {link}", page.display());
            }
        }
    }
}
