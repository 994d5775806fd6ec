//! Calls: which are followed, and what the others do.

use super::memory::{Cell, Cells};
use super::notes::Usage;
use super::places::{COPY_BUDGET, field};
use super::run::{Frame, Handed, Run};
use super::setting::{Giver, STRUCT_BUDGET, import_slot};
use super::state::{Escaped, FIRST_ON_STACK, GLIBC_LEAVES, STACK, State};
use super::told::Telling;
use super::value::IMPORTS;
use super::value::{Kind, Value};
use crate::analysis::decode::step::{Operator, STACK_POINTER, VECTORS};
use crate::analysis::decode::{Flow, Instruction};
use crate::analysis::imports::{is_probe_string, sets_handler};
use crate::analysis::program::CALLED;

/// A run follows calls this deep. After that a
/// callee gives an answer without its value, and an answer that is passed to one is lost.
const DEPTH_BUDGET: usize = 10;
/// A callee that leads to no kernel is given answers only if it has at most this many instructions.
pub const HELPER_BUDGET: u32 = 300;
/// The bytes of arguments on the stack that are looked at.
const STACK_ARGUMENT_BUDGET: u64 = 64;
const SIGILL: u64 = 4;

impl Run<'_> {
    /// Returns false if the callee does not return.
    pub fn call(
        &mut self,
        frame: &mut Frame,
        instruction: &Instruction,
        state: &mut State,
    ) -> bool {
        let (setting, target) = (self.setting, frame.decider);
        let (program, convention) = (setting.graph.program, setting.convention);
        let arguments = || convention.arguments.iter().map(|&it| state.registers[usize::from(it)]);
        frame.note(target, Usage::Called);
        arguments().for_each(|argument| frame.note(argument, Usage::Passed));

        let address = target.exact().filter(|it| !setting.resolvers.contains(it));
        let slot = address.and_then(|it| import_slot(it).or_else(|| program.import_slot(it)));
        let first = state.registers[usize::from(convention.arguments[0])];
        let names_probe =
            |it: Value| it.exact_address().is_some_and(|it| is_probe_string(setting.image(), it));
        if arguments().any(names_probe) && !state.is_dead {
            self.traces.losses.insert(frame.function);
            self.opaque_probe(frame, state);
            return true;
        }
        let result = match slot.and_then(|slot| setting.image().tables.imports.get(&slot)).copied()
        {
            Some(b"getauxval" | b"__getauxval") => setting.cpu.auxiliary(first),
            _ if instruction.is_probe => setting.cpu.auxiliary(first),
            // Detectors let their users force a choice.
            Some(b"getenv" | b"secure_getenv") => {
                self.traces.reads_environment = true;
                let is_detector = self.is_first
                    || setting.writers.contains(&self.depth[0])
                    || program.functions[frame.function].probes;
                is_detector.then_some(Value::number(0))
            }
            // Some detectors try an instruction, and jump back from the handler if it is illegal.
            Some(name) if sets_handler(name) => {
                self.traces.catches_illegal |= first.cut(4).exact() == Some(SIGILL);
                None
            }
            Some(name) if name.ends_with(b"setjmp") && self.traces.catches_illegal => {
                Some(Value::ANSWER)
            }
            Some(b"__x86_get_cpuid_feature_leaf") => {
                Some(Value::address(GLIBC_LEAVES + (first.cut(1).exact().unwrap_or(0xff) << 16)))
            }
            Some(name @ (b"memset" | b"memcpy" | b"memmove")) => {
                let operands =
                    [0, 1, 2].map(|at| state.registers[usize::from(convention.arguments[at])]);
                self.fill(frame, state, operands, name != b"memset");
                state.clobber(convention);
                state.set(convention.results[0], first);
                return true;
            }
            Some(_) => match slot.and_then(|slot| setting.probe_slots.get(&slot)) {
                Some(Telling::Result(result)) => Some(*result),
                Some(Telling::Somehow) => {
                    self.opaque_probe(frame, state);
                    return true;
                }
                Some(Telling::Nothing) | None => None,
            },
            None => return self.call_within(frame, instruction, state, address),
        };
        self.traces.has_probed |= result.is_some_and(|it| it != Value::number(0));
        self.traces.has_seen_answer |= self.traces.has_probed;
        self.skip(state, [result.unwrap_or(Value::DATA), Value::DATA]);
        true
    }

    /// Another library answers, in its result or through a pointer.
    fn opaque_probe(&mut self, frame: &mut Frame, state: &mut State) {
        let arguments = self.setting.convention.arguments.iter().take(4);
        let outputs = Vec::from_iter(arguments.map(|&it| state.registers[usize::from(it)]));
        self.skip(state, [Value::ANSWER, Value::UNKNOWN]);
        (self.traces.has_probed, self.traces.has_seen_answer) = (true, true);
        for output in outputs.into_iter().filter(|it| it.exact_address().is_some()) {
            self.store(frame, state, (output, 0), 8, Value::ANSWER);
        }
    }

    fn call_within(
        &mut self,
        frame: &mut Frame,
        instruction: &Instruction,
        state: &mut State,
        address: Option<u64>,
    ) -> bool {
        let (setting, program) = (self.setting, self.setting.graph.program);
        let callee = address
            .and_then(|address| program.function_at(address))
            .filter(|&callee| Some(program.functions[callee].range.start) == address);
        let Some(callee) = callee else {
            let options =
                frame.decider.image_base().map(|it| frame.notes.stood_for(it)).unwrap_or_default();
            let options = options.into_iter().filter_map(|it| program.function_at(it));
            for callee in options.filter(|&it| setting.leading.has(it) && !state.is_dead) {
                self.hand_on(frame, state, callee);
            }
            // It may be any function, which may read what it is pointed to.
            for &register in setting.convention.arguments.iter().take(2) {
                self.lose_struct(
                    frame,
                    state,
                    state.registers[usize::from(register)],
                    STRUCT_BUDGET,
                );
            }
            self.skip(state, [Value::UNKNOWN; 2]);
            return true;
        };
        let giver = setting.givers.get(&callee).copied();
        let leads_on = setting.leading.has(callee);
        let is_helper = program.functions[callee].instructions <= HELPER_BUDGET;
        let is_passed = (leads_on || is_helper) && self.passes_answer(state, callee);
        if leads_on && !state.is_dead {
            self.hand_on(frame, state, callee);
        }
        let matters = match giver {
            Some(Giver::Depends(_)) => true,
            _ if is_passed => !state.is_dead || self.traces.has_probed,
            Some(Giver::Always(_)) => false,
            // A detector's helper may set a flag that it is pointed to.
            None => {
                let is_leaf =
                    || !program.functions[callee].targets.iter().any(|it| it & CALLED != 0);
                self.traces.has_probed && state.way.is_behind_check() && is_helper && is_leaf()
            }
        };
        let size = u64::from(program.functions[callee].instructions);
        let can_follow = self.follows
            && self.depth.len() < DEPTH_BUDGET
            && self.can_afford(size)
            && !self.depth.contains(&callee);
        if matters && can_follow {
            return self.follow(instruction, state, callee);
        } else if matters && self.follows && (giver.is_some() || leads_on && is_passed) {
            self.traces.losses.insert(frame.function);
            for &register in setting.convention.arguments {
                self.lose_struct(
                    frame,
                    state,
                    state.registers[usize::from(register)],
                    STRUCT_BUDGET,
                );
            }
        }
        if setting.writers.contains(&callee) {
            state
                .memory
                .forget(|cell| cell.is_initial && setting.variables.has_answer(cell.range()));
        }
        self.traces.has_seen_answer |= giver.is_some();
        for &register in setting.convention.arguments {
            let address = state.registers[usize::from(register)].base();
            let would_escape =
                address.is_some_and(|it| STACK.contains(&it) && !state.escaped.has(it));
            if would_escape && is_helper && setting.inputs.of(callee) >> register & 1 == 0 {
                state.set(register, Value::UNKNOWN);
            }
        }
        self.skip(state, giver.map_or([Value::UNKNOWN; 2], Giver::results));
        true
    }

    /// Weak answers have no values, so one later run of the callee serves all its callers.
    fn hand_on(&mut self, frame: &Frame, state: &State, callee: usize) {
        if !self.hands_on_to.is_some_and(|wanted| wanted.contains(&callee)) {
            return;
        }
        let (setting, mut handed) = (self.setting, Handed::default());
        let top = state.stack_pointer().exact().filter(|it| STACK.contains(it));
        let registers = setting.convention.arguments.iter();
        let registers = registers.map(|&it| (u64::from(it), state.registers[usize::from(it)]));
        let on_stack = top.into_iter().flat_map(|top| {
            let cells = state.memory.within(top..top + STACK_ARGUMENT_BUDGET).iter();
            cells.map(move |it| (FIRST_ON_STACK + it.address.saturating_sub(top) / 8, it.value))
        });
        // Code that a check has chosen may tell its callee so.
        let is_chosen = state.way.taken | state.way.not_taken != 0
            || !setting.graph.program.functions[frame.function].features.is_empty();
        let is_read =
            |bit: u64| setting.inputs.of(callee) >> bit.min(STACK_POINTER.into()) & 1 != 0;
        for (bit, value) in registers.chain(on_stack) {
            let is_answer =
                value.is_answer() && !value.is_pointer() || is_chosen && value == Value::number(1);
            handed.arguments |= u64::from(is_answer && is_read(bit)) << bit;
            // A pointer to a part of a struct has that struct's fields at other offsets.
            if let Some(&scope) = setting.scopes.get(frame.function)
                && value.kind == Kind::Argument
                && (1..COPY_BUDGET).contains(&value.bits)
            {
                let fields =
                    setting.fields.range((scope, value.bits)..(scope, value.bits + COPY_BUDGET));
                let fields = fields.filter(|_| is_read(bit));
                handed
                    .fields
                    .extend(fields.map(|(&(_, offset), &bits)| (offset - value.bits, bits)));
            }
            let Some(start) = value.exact_address().filter(|it| STACK.contains(it)) else {
                continue;
            };
            let cells = state.memory.within(start..start + COPY_BUDGET).iter();
            for cell in cells.filter(|it| {
                it.value.is_answer()
                    && !it.value.is_pointer()
                    && it.address >= start
                    && is_read(bit)
            }) {
                let bytes = field(callee, cell.address - start, cell.size, cell.value.asked);
                handed.fields.extend(
                    bytes.filter(|it| it.2 != 0).map(|(_, offset, bits)| (offset, bits as u8)),
                );
            }
        }
        if handed != Handed::default() {
            self.traces.handed_on.entry(callee).or_default().add(&handed);
        }
    }

    /// Whether a firm answer is in the arguments, or in what they point to.
    fn passes_answer(&self, state: &State, callee: usize) -> bool {
        let setting = self.setting;
        let answer_in = |inputs: u64| {
            let registers = setting.convention.arguments.iter().filter(|&it| inputs >> it & 1 != 0);
            let arguments = registers.map(|&register| state.registers[usize::from(register)]);
            let addresses =
                arguments.clone().filter_map(|it| it.exact_address().or(it.image_base()));
            let structs = addresses.filter(|&it| it < STACK.end).map(|it| it..it + STRUCT_BUDGET);
            let top = state.stack_pointer().exact().filter(|it| STACK.contains(it));
            let top = top.filter(|_| inputs >> STACK_POINTER & 1 != 0);
            let ranges = structs.chain(top.map(|top| top..top + STACK_ARGUMENT_BUDGET));
            let cells = ranges.flat_map(|range| {
                [state.memory.within(range.clone()), setting.variables.within(range)]
            });
            arguments.chain(cells.flatten().map(|cell| cell.value)).any(Value::is_firm_answer)
        };
        answer_in(!0) && answer_in(setting.inputs.of(callee))
    }

    fn follow(&mut self, instruction: &Instruction, state: &mut State, callee: usize) -> bool {
        let convention = self.setting.convention;
        let pushed = if instruction.flow == Flow::Call { convention.pushed } else { 0 };
        let top = state.stack_pointer().compute(Operator::Subtract, Value::number(pushed), 8);
        let mut entry = state.clone();
        entry.set(STACK_POINTER, top);
        entry.escaped = Escaped::new(top.base().unwrap_or(STACK.end)).join(state.escaped);
        let Ok(mut after) = self.function(callee, entry) else {
            if self.traces.is_cut_short {
                self.skip(state, [Value::UNKNOWN; 2]);
            }
            return self.traces.is_cut_short;
        };
        for register in (0..64).filter(|register| convention.preserved >> register & 1 != 0) {
            after.registers[register] = state.registers[register];
        }
        let below = STACK.start..top.exact().unwrap_or(0);
        after.memory.forget(|cell| below.contains(&cell.address));
        // What the callee guessed on its way does not decide the caller's loop.
        *state = State {
            escaped: state.escaped.join(after.escaped),
            way: state.way,
            guesses: state.guesses,
            ..after
        };
        true
    }

    /// Steps over a call.
    fn skip(&mut self, state: &mut State, results: [Value; 2]) {
        let convention = self.setting.convention;
        for &register in convention.arguments {
            state.escaped.add(state.registers[usize::from(register)]);
        }
        let stack = state.stack_pointer().base().filter(|_| convention.returns_on_stack);
        let written = stack.map_or(0..0, |top| top..top.saturating_add(STACK_ARGUMENT_BUDGET));
        let (escaped, keeps_variables) = (state.escaped, self.is_first);
        state.memory.forget(|&Cell { address, value, .. }| match address {
            ..IMPORTS => !keeps_variables && !value.is_answer(),
            _ if (VECTORS..STACK.start).contains(&address) => true,
            _ => {
                (escaped.has(address) || written.contains(&address))
                    && !value.is_answer()
                    // A saved pointer is seldom what a callee was given to write.
                    && value.kind != Kind::Argument
                    && !value.base().is_some_and(|it| STACK.contains(&it))
            }
        });
        state.clobber(convention);
        convention.results.into_iter().zip(results).for_each(|(to, result)| state.set(to, result));
    }
}
