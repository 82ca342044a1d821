//! Takes entries in the order of their needs, several at a time.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;

/// How many entries may be at work at once.
pub struct Limit {
    count: AtomicUsize,
    has_risen: Notify,
}

/// An entry that only waits. It does not count towards the limit until this is dropped.
pub struct Exemption<'a>(&'a Limit);

impl Limit {
    pub fn new(count: usize) -> Self {
        Self { count: AtomicUsize::new(count.clamp(1, usize::MAX / 2)), has_risen: Notify::new() }
    }

    pub fn exempt_one(&self) -> Exemption<'_> {
        self.count.fetch_add(1, Ordering::Relaxed);
        self.has_risen.notify_one();
        Exemption(self)
    }
}

impl Drop for Exemption<'_> {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Does the `work` of each entry once that of all its `needs` has succeeded. Earlier entries start first.
pub async fn walk<F: Future<Output = bool>>(
    needs: &[Vec<usize>],
    at_once: usize,
    work: impl FnMut(usize) -> F,
) {
    walk_within(needs, &Limit::new(at_once), work).await;
}

/// As [`walk`], within a limit from which the work can exempt itself.
/// For each entry that was held, it gives the one whose failure is the cause.
pub async fn walk_within<F: Future<Output = bool>>(
    needs: &[Vec<usize>],
    limit: &Limit,
    mut work: impl FnMut(usize) -> F,
) -> Vec<Option<usize>> {
    let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
    let mut dependants = vec![Vec::new(); needs.len()];
    for (place, needed) in needs.iter().enumerate() {
        for &need in needed {
            dependants[need].push(place);
        }
    }
    let mut ready: BTreeSet<usize> = (0..needs.len()).filter(|place| unmet[*place] == 0).collect();
    let mut held_by = vec![None; needs.len()];
    let mut running = FuturesUnordered::new();
    loop {
        while running.len() < limit.count.load(Ordering::Relaxed)
            && let Some(place) = ready.pop_first()
        {
            let work = work(place);
            running.push(async move { (place, work.await) });
        }
        let ended = tokio::select! {
            biased;
            ended = running.next() => ended,
            () = limit.has_risen.notified() => continue,
        };
        let Some((place, has_succeeded)) = ended else { return held_by };
        if !has_succeeded {
            hold_dependants(place, &dependants, &mut held_by);
            continue;
        }
        for &dependant in &dependants[place] {
            unmet[dependant] -= 1;
            if unmet[dependant] == 0 {
                ready.insert(dependant);
            }
        }
    }
}

fn hold_dependants(failed: usize, dependants: &[Vec<usize>], held_by: &mut [Option<usize>]) {
    let mut open = dependants[failed].clone();
    while let Some(place) = open.pop() {
        if held_by[place].is_none() {
            held_by[place] = Some(failed);
            open.extend(&dependants[place]);
        }
    }
}
