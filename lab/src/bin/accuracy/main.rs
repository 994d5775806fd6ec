//! Measures how often the audit passes a file that crashes, and fails one that runs.

mod case;
mod generated;
mod real;
mod score;

use case::Half;

fn main() {
    let words = Vec::from_iter(std::env::args().skip(1));
    let (half, parts) = match words.split_first() {
        Some((half, parts)) if half == "quick" => (Half::Quick, parts),
        Some((half, parts)) if half == "seen" => (Half::Seen, parts),
        Some((half, parts)) if half == "unseen" => (Half::Unseen, parts),
        _ => {
            panic!("give `quick`, `seen` or `unseen`, then `real`, `generated` or neither for both")
        }
    };
    let sets = [("real", real::cases as fn(_) -> _), ("generated", generated::cases)];
    assert!(parts.iter().all(|part| sets.iter().any(|(name, _)| name == part)), "{parts:?}");
    for (name, cases) in sets {
        if parts.is_empty() || parts.iter().any(|part| part == name) {
            println!("== {name} files");
            let errors = score::print(&cases(half), half);
            assert!(half != Half::Quick || errors == 0, "{errors} wrong verdicts");
        }
    }
}
