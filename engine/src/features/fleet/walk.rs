//! Takes entries in the order of their needs, several at a time.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::Notify;

/// How many entries may be at work at once.
pub struct Seats {
    count: AtomicUsize,
    one_is_free: Notify,
}

/// An entry that only waits. Another has its seat until this is dropped.
pub struct Aside<'a>(&'a Seats);

impl Seats {
    pub fn new(count: usize) -> Self {
        Self { count: AtomicUsize::new(count.clamp(1, usize::MAX / 2)), one_is_free: Notify::new() }
    }

    pub fn step_aside(&self) -> Aside<'_> {
        self.count.fetch_add(1, Ordering::Relaxed);
        self.one_is_free.notify_one();
        Aside(self)
    }
}

impl Drop for Aside<'_> {
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Does the `work` of each entry once that of all its `needs` has succeeded. Earlier entries start first.
/// For each entry that was held, it gives the one whose failure is the cause.
pub async fn walk<F: Future<Output = bool>>(
    needs: &[Vec<usize>],
    seats: &Seats,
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
        while running.len() < seats.count.load(Ordering::Relaxed)
            && let Some(place) = ready.pop_first()
        {
            let work = work(place);
            running.push(async move { (place, work.await) });
        }
        let ended = tokio::select! {
            biased;
            ended = running.next() => ended,
            () = seats.one_is_free.notified() => continue,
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
