//! Takes a state through the blocks of a function.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::notes::{Check, Notes, Usage};
use super::setting::{Setting, import_slot};
use super::state::State;
use super::value::IMPORTS;
use super::value::{Kind, Value, mask};
use crate::analysis::body::Body;
use crate::analysis::decode::Flow;
use crate::analysis::decode::step::{FLAGS, Operator, Probe, SCRATCH, Step};

/// How often the loops of one call are run lap by lap. After that their counters are unknown.
const LAP_BUDGET: u32 = 1024;
/// The same once it has done this much since it last used an answer.
const IDLE_BUDGET: u64 = 1000;
/// Once a run has done this much beyond a few passes over its first function, it takes no more laps
/// and follows no more calls.
const WORK_BUDGET: u64 = 30_000;
/// What it may do beyond that for each instruction of the function, before it gives up.
const PASS_BUDGET: u64 = 256;

/// The weak answers that a function is given.
#[derive(Clone, Default, PartialEq)]
pub struct Handed {
    /// A bit for each argument that is one.
    pub arguments: u64,
    /// For each offset into a struct that it is pointed to, the bits of that byte.
    pub fields: BTreeMap<u64, u8>,
}

impl Handed {
    pub fn add(&mut self, other: &Handed) {
        self.arguments |= other.arguments;
        other
            .fields
            .iter()
            .for_each(|(&offset, bits)| *self.fields.entry(offset).or_default() |= bits);
    }
}

/// What a run finds, beside the state at its end.
#[derive(Default)]
pub struct Traces {
    /// For the function, and for each callee that was followed.
    pub notes: HashMap<usize, Notes>,
    /// The variables that it read and wrote, with their sizes.
    pub read: BTreeSet<(u64, u8)>,
    pub written: BTreeSet<(u64, u8)>,
    /// Those of the written ones that depend on an answer.
    pub detected: BTreeSet<(u64, u8)>,
    /// Answers stored through a pointer that is not known: the function, the offset and the bits.
    pub fields: BTreeSet<(usize, u64, u64)>,
    /// The same, through one of the first function's own arguments.
    pub outputs: BTreeSet<(usize, u64, u64)>,
    /// The functions in which an answer went where it cannot be followed.
    pub losses: BTreeSet<usize>,
    /// The callees that it gives weak answers.
    pub handed_on: BTreeMap<usize, Handed>,
    /// Whether it stores there an answer, or any constant that a check chooses.
    pub has_output: bool,
    pub catches_illegal: bool,
    pub reads_environment: bool,
    pub has_probed: bool,
    pub has_seen_answer: bool,
    pub is_cut_short: bool,
}

pub struct Run<'a> {
    pub setting: &'a Setting<'a>,
    pub traces: Traces,
    /// It is the program's first call of the function, so its own variables are as in the file.
    pub is_first: bool,
    /// Whether it may go into callees.
    pub follows: bool,
    /// The callees that it gives weak answers to.
    pub hands_on_to: Option<&'a BTreeSet<usize>>,
    /// What the first function is given.
    pub handed: Handed,
    /// The functions that are under way.
    pub depth: Vec<usize>,
    /// In instructions. Merging two states counts too.
    pub work: Cell<u64>,
    /// What it had done when it last used an answer.
    pub last_use: u64,
    bodies: HashMap<usize, Rc<Body>>,
    /// Of the first function. Its first call and its usual one count as one.
    branches: Vec<Branch>,
}

/// The live and the dead states that have come to one place. They are kept apart until all are
/// there, or else what varies on the baseline machine too would seem to depend on the CPU.
type Meeting = [Option<State>; 2];

/// One call that is under way.
pub struct Frame {
    pub function: usize,
    pub block: usize,
    pub notes: Notes,
    /// What the block's branch tests, or where its jump goes.
    pub decider: Value,
    /// The states that wait at a block: by the rank at which their turn comes, then by their own,
    /// downwards. A way back waits for the end of its loop.
    pending: BTreeMap<(usize, Reverse<usize>), Meeting>,
    /// The last state at the start of each loop.
    loops: HashMap<usize, State>,
    laps: u32,
    branches: Vec<Branch>,
}

/// How a block's branch has gone in one call.
#[derive(Clone, Copy)]
pub struct Branch {
    check: Check,
    has_seen_answer: bool,
}

impl Branch {
    fn add(&mut self, check: Check, is_on_answer: bool) {
        self.has_seen_answer |= is_on_answer;
        self.check = match (self.check, check) {
            (Check::Decided(first), Check::Decided(second)) if first != second => {
                Check::Either([first.min(second), first.max(second)])
            }
            _ => self.check.join(check),
        };
    }
}

impl Frame {
    pub fn note(&mut self, value: Value, usage: Usage) {
        self.notes.usages.extend(value.image_base().map(|address| (address, usage, self.block)));
    }
}

impl<'a> Run<'a> {
    pub fn new(setting: &'a Setting) -> Run<'a> {
        let (traces, handed, depth, bodies, branches) = Default::default();
        Run {
            setting,
            traces,
            is_first: false,
            follows: true,
            hands_on_to: None,
            handed,
            depth,
            work: Cell::new(0),
            last_use: 0,
            bodies,
            branches,
        }
    }

    pub fn can_afford(&self, work: u64) -> bool {
        let size = self.setting.graph.program.functions[self.depth[0]].instructions;
        self.work.get() + work < WORK_BUDGET + 8 * u64::from(size)
    }

    pub fn body(&mut self, function: usize) -> Rc<Body> {
        let program = self.setting.graph.program;
        let read = || Rc::new(Body::new(program, &program.functions[function]));
        self.bodies.entry(function).or_insert_with(read).clone()
    }

    /// Returns the state in which it returns, or else the one in which it stops.
    pub fn function(&mut self, function: usize, state: State) -> Result<State, Option<State>> {
        let body = self.body(function);
        let mut frame = Frame {
            function,
            block: 0,
            notes: self.traces.notes.remove(&function).unwrap_or_default(),
            decider: Value::UNKNOWN,
            pending: body
                .blocks
                .first()
                .map(|entry| ((entry.rank, Reverse(entry.rank)), [Some(state), None]))
                .into_iter()
                .collect(),
            loops: HashMap::new(),
            laps: 0,
            branches: std::mem::take(&mut self.branches),
        };
        frame.notes.visited.resize(body.blocks.len(), false);
        frame
            .branches
            .resize(body.blocks.len(), Branch { check: Check::Dead, has_seen_answer: false });
        self.depth.push(function);
        let (mut returned, mut stopped) = ([None, None], [None, None]);
        let limit = self.work.get().max(WORK_BUDGET)
            + body.instructions.len() as u64 * PASS_BUDGET
            + WORK_BUDGET;
        while let Some(((_, Reverse(rank)), meeting)) = frame.pending.pop_first() {
            let Some(state) = self.unite(&mut frame, meeting) else { continue };
            frame.block = body.order[rank];
            let Some(mut state) = self.enter(&mut frame, &body, state) else { continue };
            if self.work.get() > limit {
                self.traces.is_cut_short = true;
                break;
            }
            let goes_on = self.block(&mut frame, &body, &mut state);
            let block = &body.blocks[frame.block];
            if goes_on && !block.successors.is_empty() {
                self.leave(&mut frame, &body, state);
            } else if goes_on && block.leaves {
                self.meet(&mut frame, &mut returned, state);
            } else if self.is_first && !body.blocks[0].returns {
                self.meet(&mut frame, &mut stopped, state);
            }
        }
        let end = self.unite(&mut frame, returned).ok_or_else(|| self.unite(&mut frame, stopped));
        self.depth.pop();
        for (block, branch) in frame.branches.iter().enumerate().filter(|it| it.1.has_seen_answer) {
            frame.notes.add_check(block, branch.check);
        }
        if self.depth.is_empty() {
            self.branches = frame.branches;
        }
        self.traces.notes.insert(function, frame.notes);
        end
    }

    fn merge(&self, frame: &mut Frame, [first, second]: [&State; 2], is_in_loop: bool) -> State {
        let settled = |address, size| self.setting.settled(address, size);
        self.work.set(self.work.get() + (first.memory.len() + second.memory.len()) as u64 / 4);
        first.merge(second, is_in_loop, settled, &mut frame.notes)
    }

    fn meet(&self, frame: &mut Frame, meeting: &mut Meeting, state: State) {
        let place = &mut meeting[usize::from(state.is_dead)];
        *place = Some(match place.take() {
            Some(waiting) => self.merge(frame, [&waiting, &state], false),
            None => state,
        });
    }

    fn unite(&self, frame: &mut Frame, meeting: Meeting) -> Option<State> {
        match meeting {
            [Some(live), Some(dead)] => Some(self.merge(frame, [&live, &dead], false)),
            [live, dead] => live.or(dead),
        }
    }

    /// Detectors go through tables, whose rows are only known lap by lap.
    fn is_next_lap(&self, frame: &Frame, last: &State, state: &State) -> bool {
        (last.guesses, last.is_dead) == (state.guesses, state.is_dead)
            && frame.laps < LAP_BUDGET
            && self.can_afford(0)
            && self.work.get() < self.last_use + IDLE_BUDGET
            && (self.traces.has_probed || state.has_answer())
    }

    /// Gives nothing if the block has been run in a state that covers this one.
    fn enter(&mut self, frame: &mut Frame, body: &Body, mut state: State) -> Option<State> {
        frame.notes.visited[frame.block] = true;
        if !body.blocks[frame.block].starts_loop {
            return Some(state);
        }
        if let Some(last) = frame.loops.remove(&frame.block) {
            let is_next_lap = self.is_next_lap(frame, &last, &state);
            frame.laps += u32::from(is_next_lap);
            if !is_next_lap {
                state = self.merge(frame, [&last, &state], true);
            }
            if (&state.registers, &state.memory, state.is_dead, state.escaped)
                == (&last.registers, &last.memory, last.is_dead, last.escaped)
            {
                frame.loops.insert(frame.block, last);
                return None;
            }
        }
        frame.loops.insert(frame.block, state.clone());
        Some(state)
    }

    /// Returns false if a call in it does not return.
    fn block(&mut self, frame: &mut Frame, body: &Body, state: &mut State) -> bool {
        let positions = body.blocks[frame.block].instructions.clone();
        self.work.set(self.work.get() + positions.len() as u64);
        for at in positions {
            body.steps.of(at).iter().for_each(|step| self.step(frame, state, *step));
            let instruction = &body.instructions[at];
            let is_tail_call =
                instruction.flow == Flow::Jump && body.blocks[frame.block].successors.is_empty();
            if (instruction.flow == Flow::Call || is_tail_call)
                && !self.call(frame, instruction, state)
            {
                return false;
            } else if instruction.flow == Flow::Return {
                let results = self.setting.convention.results;
                results
                    .iter()
                    .for_each(|&it| frame.note(state.registers[it as usize], Usage::Passed));
            }
        }
        // Nothing outlives its instruction there, and leftovers would keep loops from settling.
        state.registers[usize::from(SCRATCH[0])..].fill(Value::UNKNOWN);
        true
    }

    /// Passes the state on to the block's successors.
    fn leave(&mut self, frame: &mut Frame, body: &Body, mut state: State) {
        let (block, mut decider) = (frame.block, frame.decider);
        if decider.is_weak && decider.kind == Kind::Counted {
            decider.asked = 0;
        }
        let successors = &body.blocks[block].successors[..];
        let send = |frame: &mut Frame, to: usize, state| {
            let (next, now) = (&body.blocks[to], body.blocks[block].rank);
            let rank = if next.rank > now { next.rank } else { next.loop_end.max(now) };
            let turn = (rank, Reverse(next.rank));
            let mut meeting = frame.pending.remove(&turn).unwrap_or_default();
            self.meet(frame, &mut meeting, state);
            frame.pending.insert(turn, meeting);
        };
        if let [only] = successors {
            return send(frame, *only, state);
        }
        let way = match (body.last(block).flow, decider.exact()) {
            (Flow::Branch, Some(is_taken)) => Some(successors[usize::from(is_taken != 0)]),
            (_, Some(address)) => body.block_at(address).filter(|it| successors.contains(it)),
            (_, None) => None,
        };
        let check = match way {
            _ if state.is_dead => Check::Dead,
            Some(way) => Check::Decided(way),
            None if !decider.is_answer() => Check::Mixed,
            None if decider.is_weak => Check::Weak,
            None => Check::Undecided,
        };
        frame.branches[block].add(check, decider.is_answer());
        match way {
            _ if decider.is_answer() => {}
            Some(way) => return send(frame, way, state),
            None => {
                let is_flag = decider.kind != Kind::Counted || body.last(block).flow == Flow::Jump;
                frame
                    .notes
                    .flags
                    .extend(is_flag.then_some((block, decider.kind == Kind::Argument)));
                state.guesses += 1;
            }
        }
        let check = u64::from(decider.is_answer() && body.forks(block)) << (block % 64);
        state.way.firm = state.way.firm & !check | if decider.is_weak { 0 } else { check };
        state.guesses += u32::from(decider.is_weak);
        let states = std::iter::repeat_n(state, successors.len());
        for (at, (&next, mut state)) in successors.iter().zip(states).enumerate() {
            let (own, other) = match at % 2 {
                0 => (&mut state.way.not_taken, &mut state.way.taken),
                _ => (&mut state.way.taken, &mut state.way.not_taken),
            };
            (*own, *other) = (*own | check, *other & !check);
            state.is_dead |= way.is_some_and(|way| way != next);
            send(frame, next, state);
        }
    }

    fn step(&mut self, frame: &mut Frame, state: &mut State, step: Step) {
        match step {
            Step::Copy { to, from, size } => state.set(to, state.get(from).cut(size)),
            Step::Compute { to, operator, left, right, size } => {
                let (mut left, right) = (state.get(left), state.get(right));
                if left.is_answer() || right.is_answer() {
                    self.last_use = self.work.get();
                }
                if operator == Operator::Add {
                    // A table is not used as a whole if an answer picks its row.
                    for (table, row) in
                        [(left, right), (right, left)].iter().filter(|it| it.1.is_answer())
                    {
                        frame.notes.reject(*table, row.is_weak && row.exact().is_none());
                    }
                } else if operator == Operator::Compare
                    && (left.image_base().is_some() || right.image_base().is_some())
                {
                    [left, right].into_iter().for_each(|it| frame.note(it, Usage::Compared));
                } else if left.exact_address().and_then(import_slot).is_some() {
                    // A weak import may be null.
                    left = Value::UNKNOWN;
                }
                let is_data = |it: Value| {
                    !it.is_answer() && !it.is_pointer() && it.cut(size).known & mask(size) == 0
                };
                let is_masked = |answer: Value, mask| answer.is_firm_answer() && is_data(mask);
                if matches!(operator, Operator::And | Operator::Test)
                    && !state.is_dead
                    && (is_masked(left, right) || is_masked(right, left))
                {
                    // The program holds a list of what each kernel needs.
                    self.traces.losses.insert(frame.function);
                }
                let mut result = left.compute(operator, right, size);
                // A detector gathers flags, though which one it sets here is not known.
                if operator == Operator::Or
                    && self.traces.has_probed
                    && state.way.is_behind_check()
                    && !self.setting.leading.has(frame.function)
                    && !result.is_pointer()
                    && right.exact().is_none()
                    && to != FLAGS
                {
                    result =
                        Value { asked: result.asked | !result.known, is_weak: false, ..result };
                }
                state.set(to, result);
            }
            Step::Holds { to, flags, condition, is_opposite } => {
                state.set(to, state.registers[usize::from(flags)].holds(condition, is_opposite))
            }
            Step::Select { to, test, yes, no, size } => {
                let options = [no, yes].map(|option| state.get(option).cut(size));
                state.set(to, select(frame, state.registers[usize::from(test)], options));
            }
            Step::Load { to, base, offset, size } => {
                let value = self.load(frame, state, state.get(base), offset, size);
                self.traces.has_seen_answer |= value.is_answer();
                state.set(to, value);
            }
            Step::Store { from, base, offset, size } => {
                let (base, value) = (state.get(base), state.get(from).cut(size));
                self.store(frame, state, (base, offset), size, value)
            }
            Step::Fill { to, from, length, is_copy } => {
                let operands = [to, from, length].map(|it| state.registers[usize::from(it)]);
                self.fill(frame, state, operands, is_copy)
            }
            Step::Ask(probe) => self.ask(state, probe),
            Step::If(test) => frame.decider = state.registers[usize::from(test)],
            Step::Go(target) => frame.decider = state.get(target),
        }
    }

    fn ask(&mut self, state: &mut State, probe: Probe) {
        self.last_use = self.work.get();
        let (cpu, registers) = (self.setting.cpu, &mut state.registers);
        match probe {
            // The second register is ECX, and the fourth is EBX.
            Probe::Cpuid => {
                let [eax, ebx, ecx, edx] = cpu.cpuid(registers[0], registers[1]);
                registers[..4].copy_from_slice(&[eax, ecx, edx, ebx]);
            }
            Probe::Xgetbv => (registers[0], registers[2]) = (cpu.xcr0(), Value::ANSWER.cut(4)),
            Probe::Auxiliary(to, key) => {
                state.set(to, cpu.auxiliary(Value::number(key)).unwrap_or(Value::ANSWER))
            }
            Probe::Other(to) => state.set(to, Value::ANSWER),
            // It serves one branch, and so is weak.
            Probe::HasLse(to) => return state.set(to, Value { is_weak: true, ..cpu.has_lse() }),
        }
        (self.traces.has_probed, self.traces.has_seen_answer) = (true, true);
    }
}

fn select(frame: &mut Frame, test: Value, options: [Value; 2]) -> Value {
    let decided = test.exact().map(|holds| usize::from(holds != 0));
    let [first, second] = [0, 1].map(|other| options[decided.unwrap_or(0) ^ other]);
    let address = |value: Value| value.exact_address().filter(|&address| address < IMPORTS);
    if !test.is_answer() {
        if decided.is_none() && test.kind != Kind::Counted {
            frame.notes.optional.extend(options.into_iter().filter_map(address));
        }
        decided.is_none().then(|| frame.notes.merge(first, second));
        return if decided.is_some() { first } else { first.join(second) };
    }
    if address(first) != address(second) {
        frame.notes.reject(second, test.is_weak && decided.is_none());
        match decided {
            Some(_) => frame.notes.selected.extend(address(first)),
            None => frame.notes.reject(first, test.is_weak),
        }
    }
    first.choose(second, decided.is_some(), test.is_weak)
}
