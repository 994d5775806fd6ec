//! What x86-64 instructions do to data.

use iced_x86::{
    ConditionCode, Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
};

use super::instruction::{Flow, Instruction};
use super::step::Operand::{Address, Number, Unknown};
use super::step::Operator::*;
use super::step::{
    Condition, FLAGS, Operand, Operator, Place, Probe, Register, SCRATCH, STACK_POINTER, Step,
    Steps, vector,
};
use crate::binary::image::Image;

const STACK: Operand = Operand::Register(STACK_POINTER);
const FRAME_POINTER: Register = 5;
/// The first scratch register holds the address of the memory operand.
pub const LEFT: Register = SCRATCH[1];
pub const RIGHT: Register = SCRATCH[2];

pub struct Translator<'a> {
    image: &'a Image<'a>,
    pub it: iced_x86::Instruction,
    /// Of the memory operand.
    pub place: Place,
    pub steps: Steps,
    factory: InstructionInfoFactory,
}

pub fn steps(image: &Image, instructions: &[Instruction]) -> Steps {
    let start = instructions.first().map_or(0, |first| first.address);
    let mut decoder = Decoder::with_ip(64, image.bytes(start), start, DecoderOptions::NONE);
    let mut translator = Translator {
        image,
        it: Default::default(),
        place: (Unknown, 0),
        steps: Steps::default(),
        factory: InstructionInfoFactory::new(),
    };
    for instruction in instructions {
        decoder.set_ip(instruction.address);
        let _ = decoder.set_position((instruction.address - start) as usize);
        decoder.decode_out(&mut translator.it);
        translator.translate(instruction);
        translator.steps.end_instruction();
    }
    translator.steps
}

fn general(register: iced_x86::Register) -> Option<Register> {
    let number = register.is_gpr().then(|| register.full_register().number() as Register)?;
    Some(if number == 4 { STACK_POINTER } else { number })
}

fn is_high_byte(register: iced_x86::Register) -> bool {
    (iced_x86::Register::AH..=iced_x86::Register::BH).contains(&register)
}

impl Translator<'_> {
    fn translate(&mut self, instruction: &Instruction) {
        if self.it.is_invalid() {
            // Nothing is known of what an instruction of APX writes.
            (0..16).chain([FLAGS]).for_each(|to| _ = self.steps.copy(to, Unknown, 8));
            return;
        }
        if instruction.is_padding {
            return;
        }
        if self.it.op_kinds().any(|kind| kind == OpKind::Memory) {
            self.place = self.address();
        }
        match instruction.flow {
            Flow::Call | Flow::Jump => {
                let target = self.read(0, LEFT);
                self.steps.push(Step::Go(target));
            }
            Flow::Branch => {
                self.condition(LEFT);
                self.steps.push(Step::If(LEFT));
            }
            Flow::Next if !(self.scalar() || self.packed()) => self.anything(),
            _ => {}
        }
    }

    /// Code at a fixed address holds addresses as plain numbers.
    fn number(&self, number: u64) -> Operand {
        let is_address = self.image.tables.is_fixed && self.image.section(number).is_some();
        if is_address { Address(number) } else { Number(number) }
    }

    fn address(&mut self) -> Place {
        let (it, to) = (self.it, SCRATCH[0]);
        let displacement = it.memory_displacement64();
        let is_thread_local =
            matches!(it.memory_segment(), iced_x86::Register::FS | iced_x86::Register::GS);
        let (base, offset) = match (general(it.memory_base()), self.number(displacement)) {
            _ if is_thread_local => return (Unknown, displacement),
            _ if it.is_ip_rel_memory_operand() => return (Address(displacement), 0),
            (Some(base), table @ Address(_)) => {
                (self.steps.compute(LEFT, Add, [table, Operand::Register(base)], 8), 0)
            }
            (Some(base), _) => (Operand::Register(base), displacement),
            (None, absolute) => (absolute, 0),
        };
        if it.memory_index() == iced_x86::Register::None {
            let is_scratch = base == Operand::Register(LEFT);
            return (if is_scratch { self.steps.copy(to, base, 8) } else { base }, offset);
        }
        let index = general(it.memory_index()).map_or(Unknown, Operand::Register);
        let scaled = match it.memory_index_scale().ilog2() {
            0 => index,
            shift => self.steps.compute(to, ShiftLeft, [index, Number(shift.into())], 8),
        };
        (self.steps.compute(to, Add, [base, scaled], 8), offset)
    }

    pub fn size(&self, operand: u32) -> u8 {
        match self.it.op_kind(operand) {
            OpKind::Register => self.it.op_register(operand).size().min(64) as u8,
            _ => self.it.memory_size().size().min(64) as u8,
        }
    }

    /// The bits above the operand's size are left as they are.
    pub fn read(&mut self, operand: u32, scratch: Register) -> Operand {
        let register = self.it.op_register(operand);
        match self.it.op_kind(operand) {
            OpKind::Register => match general(register).map(Operand::Register) {
                Some(whole) if is_high_byte(register) => {
                    self.steps.compute(scratch, ShiftRight, [whole, Number(8)], 2)
                }
                whole => whole.unwrap_or(Unknown),
            },
            OpKind::Memory => self.steps.load(scratch, self.place, self.size(operand).clamp(1, 8)),
            OpKind::NearBranch64 => Address(self.it.near_branch64()),
            _ => self.it.try_immediate(operand).map_or(Unknown, |number| self.number(number)),
        }
    }

    pub fn write(&mut self, operand: u32, value: Operand) {
        match self.it.op_kind(operand) {
            OpKind::Register => self.write_register(self.it.op_register(operand), value),
            _ => self.steps.store(value, self.place, self.size(operand).clamp(1, 8)),
        }
    }

    fn write_register(&mut self, register: iced_x86::Register, value: Operand) {
        let (Some(to), size) = (general(register), register.size() as u8) else { return };
        if size >= 4 {
            self.steps.copy(to, value, size);
            return;
        }
        let (mut part, mut mask) = (self.steps.copy(SCRATCH[3], value, size), !(!0 << (8 * size)));
        if is_high_byte(register) {
            (part, mask) =
                (self.steps.compute(SCRATCH[3], ShiftLeft, [part, Number(8)], 2), 0xff00);
        }
        let rest = self.steps.compute(to, And, [Operand::Register(to), Number(!mask)], 8);
        self.steps.compute(to, Or, [rest, part], 8);
    }

    fn condition(&mut self, to: Register) {
        use ConditionCode::*;
        let code = if self.it.is_loopcc() { None } else { self.it.condition_code() };
        let condition = match code {
            e | ne => Condition::Equal,
            ae | b => Condition::NotBelow,
            s | ns => Condition::Negative,
            o | no => Condition::Overflow,
            a | be => Condition::Above,
            ge | l => Condition::NotLess,
            g | le => Condition::Greater,
            _ => return self.steps.push(Step::Copy { to, from: Unknown, size: 8 }),
        };
        let is_opposite = matches!(code, ne | b | ns | no | be | l | le);
        self.steps.push(Step::Holds { to, flags: FLAGS, condition, is_opposite });
    }

    fn arithmetic(&mut self, operator: Operator, operands: [Operand; 2]) {
        let size = self.size(0);
        if operator == Subtract {
            self.steps.compute(FLAGS, Compare, operands, size);
        }
        let result = self.steps.compute(LEFT, operator, operands, size);
        match (operator, operands) {
            (And | Or | Xor, _) => _ = self.steps.compute(FLAGS, Test, [result; 2], size),
            (Subtract, _) => {}
            _ => _ = self.steps.compute(FLAGS, FlagsOf, [result; 2], size),
        }
        self.write(0, result);
    }

    /// Whether it was one of the instructions on general registers that are known here.
    fn scalar(&mut self) -> bool {
        use Mnemonic as M;
        let it = self.it;
        let size = if it.op_count() == 0 { 8 } else { self.size(0).clamp(1, 8) };
        let is_with_itself = it.op_count() == 2
            && it.op_kinds().all(|kind| kind == OpKind::Register)
            && it.op0_register() == it.op1_register();
        let operator = match it.mnemonic() {
            M::Add | M::Inc => Add,
            M::Sub | M::Dec | M::Neg => Subtract,
            M::And => And,
            M::Or => Or,
            M::Xor => Xor,
            M::Shl | M::Sal | M::Shlx => ShiftLeft,
            M::Shr | M::Shrx => ShiftRight,
            M::Sar | M::Sarx => ShiftSigned,
            M::Imul => Multiply,
            M::Cmp => Compare,
            _ => Test,
        };
        match it.mnemonic() {
            M::Xor | M::Sub if is_with_itself => self.arithmetic(And, [Number(0); 2]),
            M::Mov | M::Movzx => {
                let mut value = self.read(1, LEFT);
                if it.mnemonic() == M::Movzx {
                    value = self.steps.copy(LEFT, value, self.size(1));
                }
                self.write(0, value);
            }
            M::Movsx | M::Movsxd => {
                let value = self.read(1, LEFT);
                let value = self.steps.extend(LEFT, value, 8 * u64::from(self.size(1)), size);
                self.write(0, value);
            }
            M::Cdqe => _ = self.steps.extend(0, Operand::Register(0), 32, 8),
            M::Lea => {
                let (base, offset) = self.place;
                let sum = self.steps.compute(LEFT, Add, [base, Number(offset)], size);
                self.write(0, sum);
            }
            M::Imul if it.op_count() == 1 => return false,
            M::Add | M::Sub | M::And | M::Or | M::Xor | M::Imul => {
                let first = it.op_count() - 2;
                let operands = [self.read(first, LEFT), self.read(first + 1, RIGHT)];
                self.arithmetic(operator, operands);
            }
            M::Shl | M::Sal | M::Shr | M::Sar | M::Shlx | M::Shrx | M::Sarx => {
                let first = it.op_count() - 2;
                let operands = [self.read(first, LEFT), self.read(first + 1, RIGHT)];
                if first == 0 {
                    self.arithmetic(operator, operands);
                } else {
                    let shifted = self.steps.compute(LEFT, operator, operands, size);
                    self.write(0, shifted);
                }
            }
            M::Shld | M::Shrd => {
                let (own, other) = if it.mnemonic() == M::Shld {
                    (ShiftLeft, ShiftRight)
                } else {
                    (ShiftRight, ShiftLeft)
                };
                let (value, amount) = (self.read(0, LEFT), self.read(2, RIGHT));
                let kept = self.steps.compute(LEFT, own, [value, amount], size);
                // In two steps, since a shift by the whole width would be one by nothing.
                let rest = self.steps.compute(RIGHT, Xor, [amount, Number(!0)], size);
                let entering = self.read(1, SCRATCH[3]);
                let entering = self.steps.compute(RIGHT, other, [entering, rest], size);
                let entering = self.steps.compute(RIGHT, other, [entering, Number(1)], size);
                self.arithmetic(Or, [kept, entering]);
            }
            M::Inc | M::Dec => {
                let value = self.read(0, LEFT);
                self.arithmetic(operator, [value, Number(1)]);
            }
            M::Neg => {
                let value = self.read(0, LEFT);
                self.arithmetic(operator, [Number(0), value]);
            }
            M::Not => {
                let value = self.read(0, LEFT);
                let value = self.steps.compute(LEFT, Xor, [value, Number(!0)], size);
                self.write(0, value);
            }
            M::Cmp | M::Test => {
                let operands = [self.read(0, LEFT), self.read(1, RIGHT)];
                self.steps.compute(FLAGS, operator, operands, size);
            }
            M::Bt | M::Bts | M::Btr | M::Btc => self.bit_test(size),
            M::Sbb | M::Adc => {
                let operator = if it.mnemonic() == M::Adc { Add } else { Subtract };
                let (to, condition) = (SCRATCH[3], Condition::NotBelow);
                let operands = match is_with_itself && operator == Subtract {
                    true => [Number(0); 2],
                    false => [self.read(0, LEFT), self.read(1, RIGHT)],
                };
                let partial = self.steps.compute(LEFT, operator, operands, size);
                self.steps.push(Step::Holds { to, flags: FLAGS, condition, is_opposite: true });
                self.arithmetic(operator, [partial, Operand::Register(to)]);
                self.steps.compute(FLAGS, Mix, [Operand::Register(FLAGS); 2], 1);
            }
            M::Xchg => {
                let [first, second] = [self.read(0, LEFT), self.read(1, RIGHT)];
                let first = self.steps.copy(LEFT, first, 8);
                self.write(0, second);
                self.write(1, first);
            }
            M::Push => {
                let value = self.read(0, LEFT);
                self.steps.store(value, (STACK, 8u64.wrapping_neg()), 8);
                self.steps.compute(STACK_POINTER, Subtract, [STACK, Number(8)], 8);
            }
            M::Pop => {
                let value = self.pop();
                self.write(0, value);
            }
            M::Leave => {
                self.steps.copy(STACK_POINTER, Operand::Register(FRAME_POINTER), 8);
                let value = self.pop();
                self.steps.copy(FRAME_POINTER, value, 8);
            }
            M::Movsb | M::Movsq | M::Stosb | M::Stosd | M::Stosq | M::Movsd
                if it.is_string_instruction() && it.has_rep_prefix() =>
            {
                self.repeat()
            }
            M::Cpuid => self.steps.push(Step::Ask(Probe::Cpuid)),
            M::Xgetbv => self.steps.push(Step::Ask(Probe::Xgetbv)),
            M::Endbr64 | M::Vzeroupper => {}
            _ if it.condition_code() == ConditionCode::None => return false,
            _ if it.op_count() == 1 => {
                self.condition(LEFT);
                self.write(0, Operand::Register(LEFT));
            }
            _ if it.op_count() == 2 && it.op0_register().is_gpr() => {
                let (no, yes) = (self.read(0, LEFT), self.read(1, RIGHT));
                self.condition(SCRATCH[3]);
                self.steps.push(Step::Select { to: LEFT, test: SCRATCH[3], yes, no, size });
                self.write(0, Operand::Register(LEFT));
            }
            _ => return false,
        }
        true
    }

    /// `rep movs` and `rep stos`, which compilers use for `memcpy` and `memset`.
    fn repeat(&mut self) {
        let (count, source, destination) = (1, 6, 7);
        let is_copy = self.it.op1_kind() != OpKind::Register;
        let factors = [Operand::Register(count), Number(self.it.memory_size().size() as u64)];
        let length = self.steps.compute(LEFT, Multiply, factors, 8);
        let from = if is_copy { source } else { 0 };
        self.steps.push(Step::Fill { to: destination, from, length: LEFT, is_copy });
        for register in [destination, source].into_iter().take(1 + usize::from(is_copy)) {
            self.steps.compute(register, Add, [Operand::Register(register), length], 8);
        }
        self.steps.copy(count, Number(0), 8);
    }

    fn pop(&mut self) -> Operand {
        let value = self.steps.load(LEFT, (STACK, 0), 8);
        self.steps.compute(STACK_POINTER, Add, [STACK, Number(8)], 8);
        value
    }

    fn bit_test(&mut self, size: u8) {
        let (bits, position) = (self.read(0, LEFT), self.read(1, RIGHT));
        let mask = self.steps.compute(RIGHT, ShiftLeft, [Number(1), position], size);
        self.steps.compute(FLAGS, Test, [bits, mask], size);
        // x86's carry is the bit, and so Arm's is whether that is zero.
        let (to, condition) = (SCRATCH[3], Condition::Equal);
        self.steps.push(Step::Holds { to, flags: FLAGS, condition, is_opposite: false });
        self.steps.compute(FLAGS, ShiftLeft, [Operand::Register(to), Number(1)], 1);
        let result = match self.it.mnemonic() {
            Mnemonic::Bts => self.steps.compute(LEFT, Or, [bits, mask], size),
            Mnemonic::Btc => self.steps.compute(LEFT, Xor, [bits, mask], size),
            Mnemonic::Btr => {
                let rest = self.steps.compute(RIGHT, Xor, [mask, Number(!0)], size);
                self.steps.compute(LEFT, And, [bits, rest], size)
            }
            _ => return,
        };
        self.write(0, result);
    }

    /// All that it writes is some function of all that it reads.
    fn anything(&mut self) {
        let (it, steps) = (self.it, &mut self.steps);
        let is_read =
            |access| !matches!(access, OpAccess::Write | OpAccess::None | OpAccess::NoMemAccess);
        let is_written = |access| {
            use OpAccess::*;
            !matches!(access, Read | CondRead | None | NoMemAccess)
        };
        let info = self.factory.info(&it);
        let memory = (0..it.op_count()).find(|&operand| it.op_kind(operand) == OpKind::Memory);
        let memory = memory.map_or(OpAccess::None, |operand| info.op_access(operand));
        let size = it.memory_size().size() as u64;

        let mixed = steps.copy(LEFT, Number(0), 8);
        for used in info.used_registers().iter().filter(|used| is_read(used.access())) {
            match general(used.register()) {
                _ if [it.memory_base(), it.memory_index()].contains(&used.register()) => {}
                Some(from) => _ = steps.compute(LEFT, Mix, [mixed, Operand::Register(from)], 8),
                None if used.register().is_vector_register() => {
                    steps.mix_in(LEFT, vector(used.register().number()), 16)
                }
                None => {}
            }
        }
        steps.mix_in(LEFT, self.place, if is_read(memory) { size } else { 0 });
        steps.compute(LEFT, Mix, [mixed; 2], 8);

        steps.fill(self.place, mixed, if is_written(memory) { size } else { 0 });
        if it.is_string_instruction() && it.op0_kind() == OpKind::MemoryESRDI {
            let anywhere = steps.compute(RIGHT, Add, [Operand::Register(7), Unknown], 8);
            steps.store(Unknown, (anywhere, 0), 8);
        }
        for used in info.used_registers().iter().filter(|used| is_written(used.access())) {
            match general(used.register()) {
                Some(STACK_POINTER) if it.is_stack_instruction() => {
                    let change = i64::from(it.stack_pointer_increment()) as u64;
                    steps.compute(STACK_POINTER, Add, [STACK, Number(change)], 8);
                }
                Some(to) => _ = steps.copy(to, mixed, 8),
                None if used.register().is_vector_register() => {
                    steps.fill(vector(used.register().number()), mixed, 16)
                }
                None => {}
            }
        }
        if it.rflags_modified() != 0 {
            steps.copy(FLAGS, mixed, 1);
        }
        if it.mnemonic() == Mnemonic::Syscall {
            steps.copy(0, Unknown, 8);
        }
    }
}
