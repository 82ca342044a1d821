//! The scenarios. Their snapshots are in `snapshots/transcripts`.

mod admission;
mod charts;
mod children;
mod corpus;
mod day_two;
mod draft;
mod embedding;
mod errors;
mod explanations;
mod fleets;
mod harm;
mod library;
mod objects;
mod obligations;
mod outgrowing;
mod runbooks;
mod stories;
mod strategies;
mod table;
mod truth;
mod unattended;
mod versions;

#[track_caller]
fn snapshot(name: &str, text: &str) {
    assert!(!text.contains("!!"), "{text}");
    insta::with_settings!({snapshot_path => "../../transcripts", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, text);
    });
}
