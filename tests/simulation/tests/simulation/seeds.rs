use tidemark_simulation::scenario::run_seeds;

#[test]
fn the_promises_hold_under_faults_for_seeds_below_100() {
    run_seeds(0..100).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn the_promises_hold_under_faults_for_seeds_from_100() {
    run_seeds(100..200).unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn a_seed_repeats_its_run() {
    let totals = run_seeds(0..4).unwrap();
    assert!(totals.faults > 0);
    assert_eq!(run_seeds(0..4).unwrap(), totals);
}
