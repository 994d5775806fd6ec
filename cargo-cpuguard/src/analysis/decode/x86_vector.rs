//! What x86-64's vector instructions do to data, for those with which compilers copy and build structs.

use iced_x86::{Mnemonic, OpKind};

use super::step::Operand::Number;
use super::step::Operator::{self, And, Or, Xor};
use super::step::{Place, SPARE_VECTOR, further, vector};
use super::x86_steps::{LEFT, RIGHT, Translator};

impl Translator<'_> {
    /// Where the operand is, if that is a vector register or memory.
    fn place_of(&self, operand: u32) -> Option<Place> {
        let register = self.it.op_register(operand);
        match self.it.op_kind(operand) {
            OpKind::Memory => Some(self.place),
            OpKind::Register if register.is_vector_register() => Some(vector(register.number())),
            _ => None,
        }
    }

    /// Whether it was one of them.
    pub fn packed(&mut self) -> bool {
        use Mnemonic as M;
        let it = self.it;
        if it.op_count() < 2 || it.op_mask() != iced_x86::Register::None {
            return false;
        }
        let last = it.op_count() - 1;
        let size = u64::from(self.size(0).min(self.size(1)));
        match (it.mnemonic(), self.place_of(0), self.place_of(1)) {
            (
                M::Movups
                | M::Movaps
                | M::Movdqu
                | M::Movdqa
                | M::Movupd
                | M::Movapd
                | M::Vmovups
                | M::Vmovaps
                | M::Vmovdqu
                | M::Vmovdqa,
                Some(to),
                Some(from),
            ) => self.steps.transfer(to, from, size),
            (M::Movsd | M::Movss, ..) if it.op_kinds().all(|kind| kind != OpKind::Memory) => {
                return false;
            }
            (M::Movd | M::Movq | M::Movsd | M::Movss | M::Vmovd | M::Vmovq, to, from) => {
                let size = size.min(8) as u8;
                let value = match from {
                    Some(from) => self.steps.load(LEFT, from, size),
                    None => {
                        let value = self.read(1, LEFT);
                        self.steps.copy(LEFT, value, size)
                    }
                };
                match to.filter(|_| it.op0_kind() == OpKind::Register) {
                    Some(to) => {
                        self.steps.store(value, to, 8);
                        self.steps.store(Number(0), further(to, 8), 8);
                    }
                    None => self.write(0, value),
                }
            }
            (M::Pxor | M::Xorps | M::Xorpd | M::Vpxor | M::Vxorps, Some(to), _)
                if self.place_of(last) == self.place_of(last - 1) =>
            {
                self.steps.fill(to, Number(0), 16)
            }
            (M::Pand | M::Andps, Some(to), Some(from)) => self.bitwise(And, to, from),
            (M::Pandn | M::Andnps, Some(to), Some(from)) => {
                self.steps.fill(vector(SPARE_VECTOR), Number(!0), 16);
                self.bitwise(Xor, to, vector(SPARE_VECTOR));
                self.bitwise(And, to, from);
            }
            (M::Pxor | M::Xorps, Some(to), Some(from)) => self.bitwise(Xor, to, from),
            (M::Por | M::Orps, Some(to), Some(from)) => self.bitwise(Or, to, from),
            (M::Punpcklqdq | M::Movlhps, Some(to), Some(from)) => {
                self.steps.transfer(further(to, 8), from, 8)
            }
            (M::Punpckldq, Some(to), Some(from)) => {
                for (lane, source) in [(12, further(from, 4)), (8, further(to, 4)), (4, from)] {
                    self.steps.transfer(further(to, lane), source, 4);
                }
            }
            _ => return false,
        }
        true
    }

    fn bitwise(&mut self, operator: Operator, to: Place, from: Place) {
        for half in [0, 8] {
            let operands = [(LEFT, to), (RIGHT, from)]
                .map(|(scratch, place)| self.steps.load(scratch, further(place, half), 8));
            let result = self.steps.compute(LEFT, operator, operands, 8);
            self.steps.store(result, further(to, half), 8);
        }
    }
}
