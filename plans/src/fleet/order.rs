//! Finds a cycle among the `needs` of a fleet's entries.

use super::Entry;

/// The places of some entries, each of which needs the next, while the last needs the first.
pub fn find_cycle(entries: &[Entry]) -> Option<Vec<usize>> {
    let mut unmet: Vec<usize> = entries.iter().map(|entry| entry.needs.len()).collect();
    let mut dependants = vec![Vec::new(); entries.len()];
    for (place, entry) in entries.iter().enumerate() {
        for &need in &entry.needs {
            dependants[need].push(place);
        }
    }
    let mut free: Vec<usize> = (0..entries.len()).filter(|place| unmet[*place] == 0).collect();
    while let Some(place) = free.pop() {
        for &dependant in &dependants[place] {
            unmet[dependant] -= 1;
            if unmet[dependant] == 0 {
                free.push(dependant);
            }
        }
    }

    // Each entry that is left needs another that is left, so following those must come round.
    let mut place = unmet.iter().position(|count| *count > 0)?;
    let mut path = Vec::new();
    let mut position_in_path = vec![None; entries.len()];
    loop {
        if let Some(start) = position_in_path[place] {
            return Some(path.split_off(start));
        }
        position_in_path[place] = Some(path.len());
        path.push(place);
        place = *entries[place].needs.iter().find(|need| unmet[**need] > 0)?;
    }
}
