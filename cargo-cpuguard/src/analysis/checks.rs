//! Finds the branches that depend on the CPU, by following answers from each probe through
//! registers, the stack, results and global variables. It does not follow them through the heap.

use std::collections::{BTreeSet, HashMap, HashSet};

use cpuguard_rt::Set;
use rayon::prelude::*;

use super::body::Body;
use super::decode::{Flow, Instruction, Place, result_registers};
use super::program::{CALLED, Function, Program};

/// A function's uses and targets that only a check leads to.
#[derive(Default)]
pub struct Gated {
    pub features: Set,
    pub targets: HashSet<u64>,
}

/// How a function gives its callers an answer about the CPU.
#[derive(Clone, Copy, Default, PartialEq)]
struct Gives {
    as_result: bool,
    through_pointer: bool,
}

#[derive(Default)]
pub struct Checks {
    /// For each function that branches on an answer.
    pub gated: HashMap<usize, Gated>,
    /// Functions that ask the CPU or the system themselves.
    pub probers: HashSet<usize>,
    givers: HashMap<usize, Gives>,
    /// The bytes of global variables that hold answers.
    globals: BTreeSet<u64>,
}

/// Where answers are, at one point in a function.
#[derive(Clone, Default, PartialEq)]
struct Answers {
    registers: u64,
    /// In units of four bytes.
    stack: BTreeSet<u64>,
}

#[derive(Default)]
struct Findings {
    probes: bool,
    gives: Gives,
    globals: Vec<u64>,
    gated: Option<Gated>,
}

impl Checks {
    pub fn find(program: &Program) -> Checks {
        let mut checks = Checks::default();
        let calls_probe = |target: &u64| {
            program.import(target & !CALLED).is_some_and(|name| program.is_probe_import(name))
        };
        let has_probe_imports =
            program.image.tables.imports.values().any(|name| program.is_probe_import(name));
        let mut due = select(program, |function| {
            function.probes || has_probe_imports && function.targets.iter().any(calls_probe)
        });
        // Real answers pass through a few layers at most.
        for _ in 0..12 {
            let findings: Vec<_> = due
                .par_iter()
                .filter_map(|&index| {
                    Some((index, checks.examine(program, &program.functions[index])?))
                })
                .collect();
            let mut news = Vec::new();
            for (index, found) in findings {
                checks.probers.extend(found.probes.then_some(index));
                checks.gated.extend(found.gated.map(|gated| (index, gated)));
                if found.gives != Gives::default()
                    && checks.givers.insert(index, found.gives) != Some(found.gives)
                {
                    news.push(program.functions[index].range.start);
                }
                // Code may take the address of a struct, and then read a field of it.
                news.extend(
                    found
                        .globals
                        .into_iter()
                        .filter(|&byte| checks.globals.insert(byte))
                        .flat_map(|byte| byte.saturating_sub(64)..=byte),
                );
            }
            news.sort_unstable();
            news.dedup();
            if news.is_empty() {
                break;
            }
            let news = crate::binary::image::Sorted::new(news);
            due = select(program, |function| {
                function.targets.iter().any(|target| news.find(target & !CALLED).is_some())
            });
        }
        checks
    }

    fn examine(&self, program: &Program, function: &Function) -> Option<Findings> {
        let body = Body::new(program, function)?;
        let mut examiner = Examiner {
            checks: self,
            program,
            body: &body,
            found: Findings::default(),
            is_check: vec![false; body.blocks.len()],
            selects: HashSet::new(),
        };
        let mut entering: Vec<Option<Answers>> = vec![None; body.blocks.len()];
        entering[0] = Some(Answers::default());
        let mut pending = BTreeSet::from([0]);
        while let Some(block) = pending.pop_first() {
            let leaving = examiner.run(block, entering[block].clone().unwrap_or_default());
            for &next in &body.blocks[block].successors {
                let known = entering[next].as_ref();
                if known.is_none_or(|known| {
                    leaving.registers & !known.registers != 0
                        || !leaving.stack.is_subset(&known.stack)
                }) {
                    let merged = entering[next].get_or_insert_default();
                    merged.registers |= leaving.registers;
                    merged.stack.extend(&leaving.stack);
                    pending.insert(next);
                }
            }
        }
        if examiner.is_check.contains(&true) || !examiner.selects.is_empty() {
            examiner.gate(function);
        }
        examiner.found.gives.through_pointer &= examiner.found.probes;
        if !examiner.is_detector(function) {
            (examiner.found.gives, examiner.found.globals) = Default::default();
        }
        examiner.found.globals.sort_unstable();
        examiner.found.globals.dedup();
        Some(examiner.found)
    }
}

fn select(program: &Program, wanted: impl Fn(&Function) -> bool + Sync) -> Vec<usize> {
    (0..program.functions.len())
        .into_par_iter()
        .filter(|&index| wanted(&program.functions[index]))
        .collect()
}

struct Examiner<'a> {
    checks: &'a Checks,
    program: &'a Program<'a>,
    body: &'a Body,
    found: Findings,
    is_check: Vec<bool>,
    /// The addresses of conditional moves and table lookups that depend on an answer.
    selects: HashSet<u64>,
}

fn stack_units(offset: u64, size: u8) -> impl Iterator<Item = u64> {
    (0..u64::from(size).div_ceil(4)).map(move |unit| (offset >> 2).wrapping_add(unit))
}

impl Examiner<'_> {
    /// Only a function that does little else passes answers on. What others return is work.
    fn is_detector(&self, function: &Function) -> bool {
        let is_prober = |target: &u64| {
            self.program
                .function_at(target & !CALLED)
                .is_some_and(|callee| self.checks.probers.contains(&callee))
        };
        function.instructions < 200
            || function.instructions < 1000 && function.targets.iter().any(is_prober)
            || function.instructions < 5000 && self.found.probes
    }

    fn callee_gives(&mut self, call: &Instruction, after_probe_string: bool) -> Gives {
        const HWCAPS: [u64; 4] = [16, 26, 29, 30];
        let is_probe = match self.program.import(call.target) {
            Some(b"getauxval") => {
                !self.program.image.arch.is_x86()
                    && matches!(call.effect.arguments[0], Some(Place::Global(key)) if HWCAPS.contains(&key))
            }
            Some(name) => self.program.is_probe_import(name),
            None => false,
        };
        self.found.probes |= is_probe || call.is_probe || after_probe_string;
        let known = self
            .program
            .function_at(call.target)
            .and_then(|callee| self.checks.givers.get(&callee));
        let gives = known.copied().unwrap_or_default();
        Gives {
            as_result: gives.as_result || is_probe || call.is_probe || after_probe_string,
            through_pointer: gives.through_pointer || after_probe_string,
        }
    }

    fn store(&mut self, place: Place, size: u8, is_answer: bool, answers: &mut Answers) {
        const MOST_STACK_UNITS: usize = 256;
        match place {
            Place::Stack(offset) if !is_answer => {
                stack_units(offset, size).for_each(|unit| _ = answers.stack.remove(&unit))
            }
            Place::Stack(offset) if answers.stack.len() < MOST_STACK_UNITS => {
                answers.stack.extend(stack_units(offset, size))
            }
            Place::Global(address)
                if is_answer
                    && self
                        .program
                        .image
                        .section(address)
                        .is_some_and(|section| section.has_state) =>
            {
                self.found.globals.extend(address..address + u64::from(size));
            }
            Place::Elsewhere => self.found.gives.through_pointer |= is_answer,
            _ => {}
        }
    }

    fn run(&mut self, block: usize, mut answers: Answers) -> Answers {
        let results = result_registers(self.program.image.arch);
        let mut after_probe_string = false;
        for instruction in self.body.of(block) {
            let effect = &instruction.effect;
            let mut is_answer = instruction.is_probe || effect.reads & answers.registers != 0;
            is_answer |= match effect.load {
                Some(Place::Global(address)) => self
                    .checks
                    .globals
                    .range(address..address.saturating_add(effect.size.into()))
                    .next()
                    .is_some(),
                Some(Place::Stack(offset)) => {
                    stack_units(offset, effect.size).any(|unit| answers.stack.contains(&unit))
                }
                _ => false,
            };
            self.found.probes |= instruction.is_probe && effect.load.is_none();
            after_probe_string |= self.program.is_probe_string(instruction);
            let mut written = effect.writes;
            match instruction.flow {
                Flow::Call | Flow::Jump if instruction.target != 0 => {
                    let gives =
                        self.callee_gives(instruction, std::mem::take(&mut after_probe_string));
                    for place in
                        effect.arguments.into_iter().flatten().filter(|_| gives.through_pointer)
                    {
                        self.store(place, 16, true, &mut answers);
                    }
                    self.found.gives.as_result |= instruction.flow == Flow::Jump && gives.as_result;
                    (is_answer, written) = (gives.as_result, written & results);
                }
                Flow::Call => written = 0,
                Flow::Branch | Flow::Jump => self.is_check[block] |= is_answer,
                Flow::Return => self.found.gives.as_result |= answers.registers & 1 != 0,
                _ if is_answer
                    && (effect.condition != 0
                        || effect.load.is_some() && effect.reads & answers.registers != 0) =>
                {
                    _ = self.selects.insert(instruction.address)
                }
                _ => {}
            }
            if let Some(place) = effect.store {
                self.store(place, effect.size, is_answer, &mut answers);
            }
            answers.registers =
                answers.registers & !effect.writes | if is_answer { written } else { 0 };
        }
        answers
    }

    /// Notes what lies behind the checks, and what is written there.
    fn gate(&mut self, function: &Function) {
        #[derive(Clone, Copy, PartialEq, Eq, Hash)]
        enum Goal {
            Feature(Set),
            Target(u64, usize),
            Block(usize),
        }
        let (body, mut sites) = (self.body, HashMap::<Goal, Vec<usize>>::new());
        let is_detector = self.is_detector(function);
        let chooses = |block: usize, at: usize| {
            self.selects.contains(&body.of(block)[at].address)
                || self.is_check[block] && at + 1 == body.of(block).len()
        };
        for site in body.sites(chooses) {
            sites
                .entry(Goal::Target(site.target, site.role))
                .or_default()
                .extend((!site.is_chosen).then_some(site.block));
        }
        for block in 0..body.blocks.len() {
            let features: Set = body
                .of(block)
                .iter()
                .map(|instruction| instruction.features & self.program.above)
                .collect();
            for goal in
                features.each().map(Goal::Feature).chain(is_detector.then_some(Goal::Block(block)))
            {
                sites.entry(goal).or_default().push(block);
            }
        }

        let (sites, mut gated) = (Vec::from_iter(sites), Gated::default());
        let is_pure = body.instructions.iter().all(|call| {
            call.flow != Flow::Call || self.callee_gives(call, false) != Gives::default()
        });
        for batch in sites.chunks(64) {
            let mut goals = vec![0; body.blocks.len()];
            for (bit, (_, blocks)) in batch.iter().enumerate() {
                blocks.iter().for_each(|&block| goals[block] |= 1 << bit);
            }
            let open = body.unavoidable(&goals, &self.is_check, |_| true);
            for (_, (goal, _)) in batch.iter().enumerate().filter(|(bit, _)| open >> bit & 1 == 0) {
                match *goal {
                    Goal::Feature(feature) => gated.features |= feature,
                    Goal::Target(target, _) => _ = gated.targets.insert(target),
                    Goal::Block(block) => self.note_constants(block, is_pure),
                }
            }
        }
        self.found.gated = Some(gated);
    }

    /// A constant that is stored or returned only behind a check is an answer too.
    fn note_constants(&mut self, block: usize, is_pure: bool) {
        for effect in self.body.of(block).iter().map(|instruction| &instruction.effect) {
            if let Some(place @ Place::Global(_)) =
                effect.store.filter(|_| effect.size <= 4 && (is_pure || self.found.probes))
            {
                self.store(place, effect.size, true, &mut Answers::default());
            }
            self.found.gives.as_result |=
                is_pure && effect.writes & 1 != 0 && effect.reads == 0 && effect.load.is_none();
        }
    }
}
