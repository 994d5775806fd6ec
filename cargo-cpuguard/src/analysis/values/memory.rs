//! Values at addresses.

use std::ops::Range;
use std::rc::Rc;

use super::value::{Kind, Value, mask};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub address: u64,
    pub size: u8,
    pub value: Value,
    /// It is a variable's value in the file, and has not been written.
    pub is_initial: bool,
}

impl Cell {
    pub fn new(address: u64, size: u8, value: Value) -> Cell {
        Cell { address, size, value: value.cut(size), is_initial: false }
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address + u64::from(self.size)
    }

    fn part(&self, range: Range<u64>) -> Cell {
        let (shift, size) = (8 * (range.start - self.address), (range.end - range.start) as u8);
        if size == self.size {
            return *self;
        }
        let Value { known, asked, .. } = self.value;
        let (bits, kind) = (self.value.ones() >> shift, Kind::Plain);
        let value =
            Value { bits, known: known >> shift, asked: asked >> shift, kind, ..self.value };
        Cell { address: range.start, size, value: value.cut(size), ..*self }
    }
}

/// Cells that are sorted, and apart from each other.
pub trait Cells {
    fn within(&self, range: Range<u64>) -> &[Cell];

    /// `beneath` gives what no cell holds.
    fn load(&self, address: u64, size: u8, beneath: impl FnOnce() -> Value) -> Value {
        let range = address..address + u64::from(size);
        let cells = self.within(range.clone());
        let held =
            |cell: &Cell| cell.part(cell.address.max(range.start)..cell.range().end.min(range.end));
        if let [only] = cells
            && held(only).size == size
        {
            return held(only).value;
        }
        cells.iter().map(held).fold(
            beneath().cut(size),
            |all, Cell { address: at, size, value, .. }| {
                let shift = 8 * (at - address);
                let merged = |all: u64, part: u64| {
                    all & !(mask(size) << shift) | (part & mask(size)) << shift
                };
                let asked = merged(all.asked, value.asked);
                Value {
                    bits: merged(all.ones(), value.ones()),
                    known: merged(all.known, value.known),
                    asked,
                    kind: Kind::Plain,
                    is_weak: asked != 0
                        && [all, value].iter().all(|it| it.is_weak || !it.is_answer()),
                }
            },
        )
    }

    fn has_answer(&self, range: Range<u64>) -> bool {
        self.within(range).iter().any(|cell| cell.value.is_answer())
    }
}

fn positions(cells: &[Cell], range: &Range<u64>) -> Range<usize> {
    let first = cells.partition_point(|cell| cell.range().end <= range.start);
    first..first + cells[first..].partition_point(|cell| cell.address < range.end)
}

impl Cells for [Cell] {
    fn within(&self, range: Range<u64>) -> &[Cell] {
        &self[positions(self, &range)]
    }
}

/// Copies share their cells until one is changed.
#[derive(Clone, Default, PartialEq)]
pub struct Memory(Rc<Vec<Cell>>);

impl std::ops::Deref for Memory {
    type Target = [Cell];

    fn deref(&self) -> &[Cell] {
        &self.0
    }
}

impl Memory {
    /// Without `keeps`, it only removes what was there.
    pub fn store(&mut self, cell: Cell, keeps: bool) {
        let range = cell.range();
        let replaced = positions(self, &range);
        let old = &self[replaced.clone()];
        if old.is_empty() && !keeps || old == [cell] && keeps {
            return;
        }
        let before = old.first().filter(|first| first.address < range.start);
        let before = before.map(|first| first.part(first.address..range.start));
        let after = old.last().filter(|last| last.range().end > range.end);
        let after = after.map(|last| last.part(range.end..last.range().end));
        let new = before.into_iter().chain(keeps.then_some(cell)).chain(after);
        Rc::make_mut(&mut self.0).splice(replaced, new);
    }

    pub fn forget(&mut self, is_forgotten: impl Fn(&Cell) -> bool) {
        if self.iter().any(&is_forgotten) {
            Rc::make_mut(&mut self.0).retain(|cell| !is_forgotten(cell));
        }
    }

    /// Calls `merge` for each stretch that either has. It gets `None` from one that lacks it.
    pub fn merge(
        &self,
        other: &Memory,
        mut merge: impl FnMut(Range<u64>, [Option<Cell>; 2]) -> Option<Cell>,
    ) -> Memory {
        if Rc::ptr_eq(&self.0, &other.0) {
            return self.clone();
        }
        let (mut rests, mut at) = ([&self[..], &other[..]], 0);
        let mut merged = Vec::with_capacity(self.len().max(other.len()));
        loop {
            // Most cells are the same in both.
            let same = rests[0]
                .iter()
                .zip(rests[1])
                .take_while(|(own, other)| own == other && own.address >= at)
                .count();
            merged.extend_from_slice(&rests[0][..same]);
            rests = [&rests[0][same..], &rests[1][same..]];
            let next = rests.map(<[Cell]>::first);
            let Some(start) = next.iter().flatten().map(|cell| cell.address.max(at)).min() else {
                return Memory(Rc::new(merged));
            };
            let edge =
                |cell: &&Cell| if cell.address > start { cell.address } else { cell.range().end };
            at = next.iter().flatten().map(edge).min().unwrap_or(start);
            let parts =
                next.map(|cell| cell.filter(|it| it.address <= start).map(|it| it.part(start..at)));
            match parts {
                [Some(first), Some(second)] if first == second => merged.push(first),
                _ => merged.extend(merge(start..at, parts)),
            }
            for rest in &mut rests {
                *rest = &rest[usize::from(rest.first().is_some_and(|it| it.range().end <= at))..];
            }
        }
    }
}

#[test]
fn it_agrees_with_an_array_of_bytes() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let [(first, first_bytes), (second, second_bytes)] = [(); 2].map(|()| {
            let (mut memory, mut bytes) = (Memory::default(), [None; 48]);
            for _ in 0..random.usize(..20) {
                let (at, size, keeps) =
                    (random.usize(..40), random.usize(1..=8), random.u8(..4) > 0);
                let number = [0, random.u64(..)][random.usize(..2)];
                memory.store(Cell::new(at as u64, size as u8, Value::number(number)), keeps);
                (0..size).for_each(|byte| {
                    bytes[at + byte] = keeps.then_some(number.to_le_bytes()[byte])
                });
            }
            (memory, bytes)
        });
        let merged = first.merge(&second, |_, [own, other]| own.or(other));
        for at in 0..40 {
            let word = |bytes: [Option<u8>; 48]| {
                u64::from_le_bytes(std::array::from_fn(|it| bytes[at + it].unwrap_or(7)))
            };
            let load =
                |memory: &Memory| memory.load(at as u64, 8, || Value::number(!0 / 255 * 7)).exact();
            assert_eq!(load(&first), Some(word(first_bytes)));
            assert_eq!(
                load(&merged),
                Some(word(std::array::from_fn(|it| first_bytes[it].or(second_bytes[it]))))
            );
        }
    }
}
