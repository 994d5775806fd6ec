//! Loads and stores, by what is known of their address.

use super::memory::{Cell, Cells};
use super::notes::Usage;
use super::run::{Frame, Run};
use super::setting::{STRUCT_BUDGET, import_slot};
use super::state::{GLIBC_LEAVES, STACK, State};
use super::value::IMPORTS;
use super::value::{Kind, Value};
use crate::analysis::decode::step::{Operator, VECTORS};

/// The largest struct that is followed through a copy. The answers in a larger one are lost.
pub const COPY_BUDGET: u64 = 1024;
/// The values that one state keeps. Beyond that it forgets all but answers.
pub const CELL_BUDGET: usize = 256;

impl Run<'_> {
    pub fn load(
        &mut self,
        frame: &mut Frame,
        state: &State,
        base: Value,
        offset: u64,
        size: u8,
    ) -> Value {
        let Some(address) = base.base().map(|base| base.wrapping_add(offset)) else {
            return self.load_field(frame.function, base, offset, size);
        };
        let setting = self.setting;
        let value = match address {
            _ if address >= STACK.end => Value::UNKNOWN,
            _ if import_slot(address)
                .is_some_and(|slot| setting.probe_slots.contains_key(&slot)) =>
            {
                // Such a variable may hold much else, as glibc's does.
                self.traces.losses.insert(frame.function);
                Value { is_weak: true, ..Value::ANSWER }
            }
            _ if base.kind == Kind::Inside => {
                let first = address..address + 8;
                self.traces.read.extend((address < IMPORTS).then_some((address, 8)));
                // An array holds answers if it starts with one.
                let is_in_frame = self.traces.has_probed && state.memory.has_answer(first.clone());
                match is_in_frame || setting.variables.has_answer(first) {
                    true => Value::ANSWER,
                    false if base.is_answer() => Value { is_weak: true, ..Value::ANSWER },
                    false => Value::UNKNOWN,
                }
            }
            VECTORS.. => state.memory.load(address, size, || Value::UNKNOWN),
            GLIBC_LEAVES.. => {
                // The registers come twice: as the CPU gave them, and as glibc uses them.
                let (index, start) = ((address - GLIBC_LEAVES) >> 16, address & !31);
                let words = setting.cpu.glibc_leaf(index).into_iter().cycle().zip(0..8);
                let cells =
                    Vec::from_iter(words.map(|(word, at)| Cell::new(start + 4 * at, 4, word)));
                cells.load(address, size, || Value::ANSWER)
            }
            IMPORTS.. => Value::UNKNOWN,
            _ => {
                self.traces.read.insert((address, size));
                let value = state.memory.load(address, size, || setting.settled(address, size));
                if base.is_answer() {
                    frame.note(value, Usage::Loaded);
                    frame.notes.selected.extend(value.image_base());
                }
                match value.exact() {
                    Some(_) if base.is_answer() => {
                        Value { asked: !0, is_weak: base.is_weak, ..value }
                    }
                    _ => value,
                }
            }
        };
        value.cut(size)
    }

    fn load_field(&self, function: usize, base: Value, offset: u64, size: u8) -> Value {
        let fields = &self.setting.fields;
        let bits = |at: u64| {
            let of_scope =
                self.setting.scopes.get(function).and_then(|&scope| fields.get(&(scope, at)));
            let handed = self.handed.fields.get(&at).filter(|_| base.kind == Kind::Argument);
            of_scope.or(handed).map(|&bits| u64::from(bits))
        };
        let asked_from = |start: u64| {
            let bytes = (0..size.into()).map(|at| Some(bits(start.wrapping_add(at))? << (8 * at)));
            // A whole word may be part of a copy. Else each byte must fit, or it is another struct's field.
            if size == 8 { bytes.flatten().sum() } else { bytes.sum::<Option<u64>>().unwrap_or(0) }
        };
        let asked = match () {
            // What another library gives may be a pointer.
            _ if base.is_answer() && base.is_pointer() || base == Value::ANSWER => !0,
            _ if fields.is_empty() && self.handed.fields.is_empty() => 0,
            _ => asked_from(offset.wrapping_add(base.bits & !base.known)),
        };
        Value { asked, is_weak: asked != 0, ..Value::UNKNOWN }.cut(size)
    }

    pub fn store(
        &mut self,
        frame: &mut Frame,
        state: &mut State,
        (base, offset): (Value, u64),
        size: u8,
        value: Value,
    ) {
        state.escaped.add(value);
        let Some(address) = base.base().map(|base| base.wrapping_add(offset)) else {
            return self.store_field(frame, state, (base, offset), size, value);
        };
        frame.note(value, if address < IMPORTS { Usage::Kept } else { Usage::Passed });
        let is_variable = self.setting.image().section(address).is_some_and(|it| it.is_variable);
        if !is_variable && !(VECTORS..STACK.end).contains(&address) {
            return;
        }
        let mut cell = Cell::new(address, size, value);
        if base.kind == Kind::Inside {
            let end = if is_variable { address + STRUCT_BUDGET } else { STACK.end };
            state.memory.forget(|it| (address..end).contains(&it.address) && !it.value.is_answer());
            if !value.is_firm_answer() {
                return;
            }
            self.traces.losses.insert(frame.function);
            cell = Cell::new(address, size, Value::ANSWER);
        }
        if is_variable {
            self.traces.written.insert((address, size));
            if value.is_answer()
                || state.way.is_behind_check()
                // Several failed checks may lead to one store, which replaces a kernel.
                || self.traces.has_probed && self.setting.image().pointer(address).is_some()
                || self.setting.variables.has_answer(cell.range())
            {
                self.traces.detected.insert((address, size));
            }
        }
        if state.memory.len() > CELL_BUDGET {
            state.memory.forget(|it| !it.value.is_answer() && !it.is_initial);
        }
        state.put(cell);
    }

    /// Notes the answers in a struct on the stack as fields, since it goes where it is not followed.
    pub fn lose_struct(&mut self, frame: &Frame, state: &State, pointer: Value, size: u64) {
        let Some(start) = pointer.exact_address().filter(|it| STACK.contains(it) && !state.is_dead)
        else {
            return;
        };
        let cells = state.memory.within(start..start.saturating_add(size)).iter();
        for cell in cells.filter(|cell| cell.value.is_firm_answer() && cell.address >= start) {
            self.traces.fields.extend(field(
                frame.function,
                cell.address - start,
                cell.size,
                cell.value.asked,
            ));
        }
    }

    /// Does the work of `memset`, or with `is_copy` of `memcpy`.
    pub fn fill(
        &mut self,
        frame: &mut Frame,
        state: &mut State,
        [to, from, length]: [Value; 3],
        is_copy: bool,
    ) {
        let is_output = |length: u64| {
            let start = from.exact_address().filter(|it| STACK.contains(it) && is_copy);
            to.kind == Kind::Argument
                && start.is_some_and(|it| state.memory.has_answer(it..it + length))
        };
        let known = length
            .exact()
            .filter(|&it| it <= COPY_BUDGET && (to.exact_address().is_some() || is_output(it)));
        let Some(length) = known else {
            self.lose_struct(frame, state, from, length.exact().filter(|_| is_copy).unwrap_or(0));
            let anywhere = to.compute(Operator::Add, Value::UNKNOWN, 8);
            return self.store(frame, state, (anywhere, 0), 8, Value::UNKNOWN);
        };
        let range = |start: u64| start..start.saturating_add(length);
        let may_hold_answer = match from.exact_address() {
            _ if !is_copy => length <= STRUCT_BUDGET,
            Some(start) => start < IMPORTS || state.memory.has_answer(range(start)),
            None => !self.setting.fields.is_empty() && from.kind == Kind::Argument,
        };
        if let Some(start) = to.exact_address().filter(|it| STACK.contains(it) && !may_hold_answer)
        {
            return state
                .memory
                .forget(|it| it.address < range(start).end && it.range().end > start);
        }
        for at in (0..length).step_by(8) {
            let size = (length - at).min(8) as u8;
            let value = match is_copy {
                true => self.load(frame, state, from, at, size),
                false => from.cut(1).compute(Operator::Multiply, Value::number(!0 / 255), 8),
            };
            self.store(frame, state, (to, at), size, value.cut(size));
        }
        self.work.set(self.work.get() + length / 8);
    }

    fn store_field(
        &mut self,
        frame: &mut Frame,
        state: &State,
        (base, offset): (Value, u64),
        size: u8,
        value: Value,
    ) {
        frame.note(value, Usage::Stored);
        let is_set_by_check =
            state.way.is_behind_check() && size <= 4 && !value.is_pointer() && value.ones() != 0;
        // Only the top bit is set in the tag that Rust gives `Ok` beside a `String`.
        let is_tag = state.way.is_behind_check() && value.exact().is_some_and(|it| it >> 63 != 0);
        self.traces.has_output |=
            base.kind == Kind::Argument && (value.is_firm_answer() || is_set_by_check || is_tag);
        let asked = match () {
            _ if value.is_firm_answer() => value.asked,
            _ if is_set_by_check => value.ones(),
            _ => return,
        };
        let stored = if base.kind == Kind::Argument {
            &mut self.traces.outputs
        } else {
            &mut self.traces.fields
        };
        stored.extend(field(
            frame.function,
            offset.wrapping_add(base.bits & !base.known),
            size,
            asked,
        ));
    }
}

/// For each byte: the function that stores it, its offset, and the bits that are answers.
pub fn field(
    function: usize,
    offset: u64,
    size: u8,
    asked: u64,
) -> impl Iterator<Item = (usize, u64, u64)> {
    (0..size.into())
        .map(move |at: u64| (function, offset.wrapping_add(at), asked >> (8 * at) & 0xff))
}
