//! Every function of an image, with what it uses and what it refers to.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use cpuguard_rt::Set;
use indicatif::ProgressBar;
use rayon::prelude::*;

use super::decode::{Code, Flow, likely_in_data};
use super::imports::{is_probe_string, never_returns};
use crate::base::UNREAD;
use crate::binary::image::Image;
use crate::binary::image::Sorted;

/// Marks a target that is called, or jumped to.
pub const CALLED: u64 = 1 << 63;

#[derive(Default)]
pub struct Function {
    pub range: Range<u64>,
    /// Whether the file gives its end.
    pub is_whole: bool,
    /// Those above the baseline.
    pub features: Set,
    /// Whether it uses them for more than any code compiled for them would.
    pub computes: bool,
    pub probes: bool,
    /// Whether it calls other code by its address, which data very seldom seems to do.
    pub calls: bool,
    pub returns: bool,
    pub instructions: u32,
    /// Sorted, without repeats.
    pub targets: Box<[u64]>,
}

impl Function {
    /// It does no more than pass a call on, as an entry of the PLT does.
    pub fn is_stub(&self) -> bool {
        self.instructions <= 5
    }
}

pub struct Program<'a> {
    pub image: &'a Image<'a>,
    pub code: &'a dyn Code,
    /// What is above the baseline.
    pub above: Set,
    pub functions: Vec<Function>,
    starts: Sorted,
}

impl<'a> Program<'a> {
    pub fn new(
        image: &'a Image,
        code: &'a impl Code,
        above: Set,
        progress: &ProgressBar,
    ) -> Program<'a> {
        let mut program =
            Program { image, code, above, functions: Vec::new(), starts: Sorted::default() };
        let tables = &image.tables;
        let mut found = program.add(code, listed_bounds(image), true, progress);
        found.extend(
            tables
                .entries
                .iter()
                .map(|entry| entry.0)
                .chain(tables.exports.iter().map(|export| export.address)),
        );
        found.extend(tables.starts.iter().chain(tables.pointers.iter().map(|(_, target)| target)));
        // Code that no table lists is found by following what refers to it. Each round takes a pass
        // over all functions, so after a few the rest are found one by one.
        for _ in 0..8 {
            found.retain(|&address| {
                program.function_at(address).is_none() && image.is_code(address)
            });
            found.sort_unstable();
            found.dedup();
            if found.is_empty() {
                break;
            }
            let limits = found.iter().skip(1).copied().chain([u64::MAX]);
            let ranges = found
                .iter()
                .zip(limits)
                .map(|(&start, limit)| start..limit.min(program.next_start(start)))
                .collect();
            found = program.add(code, ranges, false, progress);
        }
        program.add_one_by_one(code, found);
        program.discount_data();
        program
    }

    fn add_one_by_one(&mut self, code: &impl Code, mut found: Vec<u64>) {
        let (mut added, mut scratch) = (BTreeMap::<u64, Function>::new(), Vec::new());
        while let Some(start) = found.pop() {
            let is_added =
                added.range(..=start).next_back().is_some_and(|it| start < it.1.range.end);
            if !is_added && self.function_at(start).is_none() && self.image.is_code(start) {
                let next = added.range(start..).next().map_or(u64::MAX, |it| *it.0);
                let function =
                    self.scan(code, start..next.min(self.next_start(start)), false, &mut scratch);
                found.extend(function.targets.iter().map(|target| target & !CALLED));
                added.insert(start, function);
            }
        }
        if !added.is_empty() {
            self.insert(added.into_values());
        }
    }

    fn insert(&mut self, functions: impl IntoIterator<Item = Function>) {
        self.functions.extend(functions);
        self.functions.sort_by_key(|function| function.range.start);
        self.starts = Sorted::new(self.functions.iter().map(|it| it.range.start).collect());
    }

    /// Assembly keeps tables among its code. What is unlisted, uncalled and calls nothing is one.
    fn discount_data(&mut self) {
        let (signs, tables) = (likely_in_data(self.image.arch), &self.image.tables);
        let is_code = |function: &Function| function.is_whole || function.calls;
        let doubted = self.functions.iter().filter(|it| {
            !is_code(it) && (it.features.meets(signs) || !it.features.is_empty() && !it.returns)
        });
        let mut data: HashSet<u64> = doubted.map(|function| function.range.start).collect();
        if data.is_empty() {
            return;
        }
        let targets = self.functions.iter().filter(|it| is_code(it)).flat_map(|it| &it.targets);
        let called = targets.filter(|&target| target & CALLED != 0).map(|target| target & !CALLED);
        let entries = tables.entries.iter().map(|entry| entry.0);
        // The entry point passes `main` on by its address.
        let starter = tables.entries.first().and_then(|entry| self.function_at(entry.0));
        let main = starter.into_iter().flat_map(|at| self.functions[at].targets.iter().copied());
        for address in
            called.chain(entries).chain(main).chain(tables.exports.iter().map(|it| it.address))
        {
            data.remove(&address);
        }
        for function in self.functions.iter_mut().filter(|it| data.contains(&it.range.start)) {
            let may_be_code = function.returns && !function.features.meets(UNREAD);
            function.features = (function.features - signs).when(may_be_code);
        }
    }

    /// Returns the code addresses that the new functions refer to and no function holds.
    fn add(
        &mut self,
        code: &impl Code,
        ranges: Vec<Range<u64>>,
        is_whole: bool,
        progress: &ProgressBar,
    ) -> Vec<u64> {
        let scan = |ranges: &[Range<u64>]| {
            let mut scratch = Vec::new();
            let functions = Vec::from_iter(
                ranges.iter().map(|range| self.scan(code, range.clone(), is_whole, &mut scratch)),
            );
            progress.inc(
                functions.iter().map(|function| function.range.end - function.range.start).sum(),
            );
            functions
        };
        let added: Vec<Function> = ranges.par_chunks(512).flat_map_iter(scan).collect();
        let starts = Sorted::new(added.iter().map(|function| function.range.start).collect());
        let is_new = |&target: &u64| {
            starts.floor(target).is_none_or(|index| target >= added[index].range.end)
                && self.image.is_code(target)
        };
        let found = added
            .par_iter()
            .flat_map_iter(|function| {
                function.targets.iter().map(|target| target & !CALLED).filter(is_new)
            })
            .collect();
        if self.functions.is_empty() {
            (self.functions, self.starts) = (added, starts);
        } else {
            self.insert(added);
        }
        found
    }

    fn scan(
        &self,
        code: &impl Code,
        range: Range<u64>,
        is_whole: bool,
        targets: &mut Vec<u64>,
    ) -> Function {
        let mut function = Function { range: range.clone(), is_whole, ..Function::default() };
        let mut end = range.start + 1;
        targets.clear();
        code.follow(range.clone(), is_whole, |instruction| {
            function.instructions += 1;
            function.probes |= instruction.is_probe;
            function.calls |= !is_whole
                && instruction.flow == Flow::Call
                && self.image.is_code(instruction.target);
            end = end.max(instruction.address + u64::from(instruction.length));
            if instruction.features.meets(self.above) {
                function.features |= instruction.features & self.above;
                function.computes |= !instruction.is_ordinary;
            }
            if instruction.runs_into(range.end) {
                function.returns = true;
                targets.push(range.end | CALLED);
            }
            let leaves = !range.contains(&instruction.target);
            function.returns |= instruction.flow == Flow::Return
                || leaves && matches!(instruction.flow, Flow::Jump | Flow::Branch);
            if instruction.target != 0 && (leaves || !is_whole) {
                function.probes |= instruction.flow == Flow::Next
                    && is_probe_string(self.image, instruction.target);
                targets.push(
                    instruction.target & !CALLED
                        | if instruction.flow == Flow::Next { 0 } else { CALLED },
                );
            }
        });
        if !is_whole {
            function.range.end = end.min(range.end);
        }
        targets.sort_unstable();
        targets.dedup();
        let matters = |target: &u64| {
            let address = target & !CALLED;
            let is_loaded = self
                .image
                .section(address)
                .is_some_and(|section| section.is_code || section.has_state);
            !function.range.contains(&address) && (is_loaded || target & CALLED != 0)
        };
        function.targets = targets.iter().copied().filter(matters).collect();
        function
    }

    /// The features that a compiler uses by itself, when it is told to build for a newer CPU.
    pub fn in_levels(&self) -> Set {
        self.image.arch.table().level_sets.iter().copied().collect()
    }

    /// The features that no compiler flag puts into a program, so that whoever used one wrote it out.
    pub fn by_hand(&self) -> Set {
        let table = self.image.arch.table();
        table.all() - table.enforced(table.all(), Set::EMPTY)
    }

    pub fn function_at(&self, address: u64) -> Option<usize> {
        self.starts.floor(address).filter(|&index| address < self.functions[index].range.end)
    }

    fn next_start(&self, address: u64) -> u64 {
        let next =
            self.starts.addresses.get(self.starts.floor(address).map_or(0, |index| index + 1));
        self.image
            .section(address)
            .map_or(address, |section| section.range.end)
            .min(next.copied().unwrap_or(u64::MAX))
    }

    /// The slot of the import that a call to `target` reaches, directly or through a stub.
    pub fn import_slot(&self, target: u64) -> Option<u64> {
        let slot = match self.function_at(target).map(|index| &self.functions[index]) {
            Some(stub) if stub.is_stub() => {
                stub.targets.last().filter(|&last| last & CALLED != 0)? & !CALLED
            }
            Some(_) => return None,
            None => target,
        };
        self.image.tables.imports.contains_key(&slot).then_some(slot)
    }

    pub fn never_returns(&self, target: u64) -> bool {
        match self.import_slot(target) {
            Some(slot) => never_returns(self.image.tables.imports[&slot]),
            None => self.function_at(target).is_some_and(|index| {
                !self.functions[index].returns && self.functions[index].is_whole
            }),
        }
    }
}

/// The functions that the file lists, apart from each other and within code.
fn listed_bounds(image: &Image) -> Vec<Range<u64>> {
    let mut bounds = image.tables.bounds.clone();
    // A list of starts alone, as Mach-O has, is complete: each function runs to the next.
    if bounds.is_empty() && !image.is_windows {
        bounds.extend(image.tables.starts.iter().map(|&start| start..u64::MAX));
    }
    bounds.par_sort_unstable_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
    bounds.dedup_by_key(|range| range.start);
    let limits = bounds.iter().skip(1).map(|next| next.start).chain([u64::MAX]);
    let clip = |(range, limit): (&Range<u64>, u64)| {
        let section = image.section(range.start).filter(|section| section.is_code)?;
        Some(range.start..range.end.min(limit).min(section.range.end))
            .filter(|range| !range.is_empty())
    };
    bounds.iter().zip(limits).filter_map(clip).collect()
}
