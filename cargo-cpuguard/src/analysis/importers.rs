//! Finds which of its imports a file calls only behind a check.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use indicatif::ProgressBar;

use super::classify::classify;
use super::decode::step::Steps;
use super::decode::{Code, Instruction};
use super::program::{CALLED, Program};
use super::root::{Importers, roots};
use super::uses::Class;
use super::values::{Cpu, Told};
use crate::base::UNREAD;
use crate::binary::image::Image;

/// Code in which only what refers to some imports is above the baseline.
struct Marked<'a> {
    image: &'a Image<'a>,
    slots: HashSet<u64>,
}

impl Marked<'_> {
    fn mark(&self, instruction: &Instruction) -> Instruction {
        Instruction {
            features: UNREAD.when(self.slots.contains(&instruction.target)),
            ..*instruction
        }
    }
}

impl Code for Marked<'_> {
    fn follow(&self, range: Range<u64>, is_whole: bool, mut visit: impl FnMut(&Instruction)) {
        self.image.follow(range, is_whole, |instruction| visit(&self.mark(instruction)));
    }

    fn read(&self, range: Range<u64>, is_whole: bool) -> (Vec<Instruction>, Steps) {
        let (instructions, steps) = self.image.read(range, is_whole);
        (instructions.iter().map(|instruction| self.mark(instruction)).collect(), steps)
    }
}

/// For each of `names` that the image imports, the class of its least guarded call.
pub fn call_classes(
    image: &Image,
    names: &HashSet<Vec<u8>>,
    cpu: Cpu,
    importers: &Importers,
    told: &Told,
) -> HashMap<Vec<u8>, Class> {
    let imports =
        Vec::from_iter(image.tables.imports.iter().filter(|(_, name)| names.contains(**name)));
    let code = Marked { image, slots: imports.iter().map(|(slot, _)| **slot).collect() };
    let program = Program::new(image, &code, UNREAD, &ProgressBar::hidden());
    let mut of_slots = HashMap::new();
    for used in classify(&program, cpu, &roots(&program, importers), told, false).uses {
        for target in &program.functions[used.function].targets {
            of_slots.entry(target & !CALLED).or_insert(used.class);
        }
    }
    // No instruction refers to one that is in a table, which may be there to be chosen from.
    let asks = program.functions.iter().any(|it| it.probes);
    let (mut classes, in_table) =
        (HashMap::new(), if asks { Class::Unknown } else { Class::Required });
    for (slot, name) in imports {
        let class = of_slots.get(slot).copied().unwrap_or(in_table);
        classes.entry(name.to_vec()).and_modify(|it| *it = class.min(*it)).or_insert(class);
    }
    classes
}
