//! What a run knows of the rest of the program.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::cpu::Cpu;
use super::inputs::Inputs;
use super::memory::{Cell, Cells};
use super::told::{Telling, Told};
use super::value::IMPORTS;
use super::value::Value;
use crate::analysis::components::Scope;
use crate::analysis::decode::Convention;
use crate::analysis::graph::{Graph, Search};
use crate::binary::image::Image;

/// A pointer leads to the answers within this many bytes after it. Beyond, they count as data.
pub const STRUCT_BUDGET: u64 = 256;

/// A function that gives its callers an answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Giver {
    /// Its results, which are the same for every caller.
    Always([Value; 2]),
    /// It must be run for each caller. These results serve where that cannot be done.
    Depends([Value; 2]),
}

pub struct Setting<'a> {
    pub graph: &'a Graph<'a>,
    /// The nodes from which code above the baseline can be reached.
    pub leading: &'a Search,
    pub cpu: Cpu,
    pub convention: &'static Convention,
    pub inputs: Inputs<'a>,
    /// The slots of the imports that tell about the CPU.
    pub probe_slots: HashMap<u64, Telling>,
    pub resolvers: HashSet<u64>,
    /// The variables that hold answers, once their detectors have run.
    pub variables: Vec<Cell>,
    /// The functions that write those.
    pub writers: HashSet<usize>,
    pub givers: HashMap<usize, Giver>,
    /// For each function, once they are known.
    pub scopes: Vec<Scope>,
    /// For a scope and an offset into any struct: the bits of that byte that may be answers.
    pub fields: BTreeMap<(Scope, u64), u8>,
}

/// An import has no address yet, so it gets one that is made from its slot's.
pub fn import_address(slot: u64) -> u64 {
    IMPORTS + (slot << 16) % IMPORTS
}

pub fn import_slot(address: u64) -> Option<u64> {
    (IMPORTS..2 * IMPORTS).contains(&address).then(|| (address - IMPORTS) >> 16)
}

impl Giver {
    pub fn results(self) -> [Value; 2] {
        let (Giver::Always(results) | Giver::Depends(results)) = self;
        results
    }
}

impl<'a> Setting<'a> {
    pub fn new(graph: &'a Graph, leading: &'a Search, cpu: Cpu, told: &Told) -> Setting<'a> {
        let (image, convention) = (graph.program.image, Convention::of(graph.program.image));
        let imports = image.tables.imports.iter();
        Setting {
            graph,
            leading,
            cpu,
            convention,
            inputs: Inputs::new(graph.program, convention),
            probe_slots: imports
                .filter_map(|(&slot, name)| Some((slot, told.of(image, name)?)))
                .collect(),
            resolvers: image.tables.resolvers.iter().copied().collect(),
            variables: Vec::new(),
            writers: HashSet::new(),
            givers: HashMap::new(),
            scopes: Vec::new(),
            fields: BTreeMap::new(),
        }
    }

    pub fn image(&self) -> &Image<'_> {
        self.graph.program.image
    }

    pub fn leads_to_answers(&self, address: u64) -> bool {
        address < IMPORTS && self.variables.has_answer(address..address + STRUCT_BUDGET)
    }

    /// What the file holds at `address`.
    pub fn initial(&self, address: u64, size: u8) -> Value {
        let image = self.image();
        if image.tables.imports.contains_key(&address) {
            return Value::address(import_address(address)).cut(size);
        } else if let Some(target) = image.pointer(address) {
            return Value::address(target).cut(size);
        }
        let (bytes, mut word) = (image.bytes(address), [0; 8]);
        let length = bytes.len().min(size.into());
        word[..length].copy_from_slice(&bytes[..length]);
        Value::number(u64::from_le_bytes(word))
    }

    /// What any function finds at `address`.
    pub fn settled(&self, address: u64, size: u8) -> Value {
        let Some(section) = self.image().section(address) else { return Value::UNKNOWN.cut(size) };
        if !section.is_variable || self.image().tables.imports.contains_key(&address) {
            return self.initial(address, size);
        }
        self.variables.load(address, size, || {
            // Nobody changes a pointer to a detector or to its answers, but to try another CPU.
            let is_of_answers = |&target: &u64| {
                self.variables.has_answer(target..target + 8)
                    || self.graph.node(target).is_some_and(|node| self.givers.contains_key(&node))
            };
            let target = self.image().pointer(address).filter(|&it| it < IMPORTS);
            match target.and_then(|it| self.givers.get(&self.graph.node(it)?)) {
                // A lazy static holds its function, until the result takes the place of that.
                Some(giver) if size < 8 => giver.results()[0],
                _ => target.filter(is_of_answers).map_or(Value::UNKNOWN, Value::address),
            }
        })
    }
}
