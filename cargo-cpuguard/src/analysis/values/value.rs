//! What is known of a number on the baseline machine, bit by bit.

use crate::analysis::decode::step::{CARRY, Condition, NEGATIVE, OVERFLOW, Operator, ZERO};

/// Images end below this. Above it lie the spaces that the analysis makes up.
pub const IMPORTS: u64 = 1 << 56;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It may be a flag.
    Plain,
    /// The result of arithmetic, as a count or a length is.
    Counted,
    /// What the function was given, a part of that, or a pointer into it.
    Argument,
    /// An address, or one of several that an answer chooses among.
    Address,
    /// Somewhere at or after the address in `bits`.
    Inside,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    /// If no bit is known: what has been added to it, which is where it points in some struct.
    pub bits: u64,
    pub known: u64,
    /// The bits that may differ on another CPU. A value with any is an answer.
    pub asked: u64,
    pub kind: Kind,
    /// It is an answer only if a field holds what it seems to, or it was weighed against data.
    /// Such an answer makes a check, but is not stored or returned, lest it spread to everything.
    pub is_weak: bool,
}

pub fn mask(size: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(size))
}

/// Beside the four flags. The order of two numbers may be known though their difference is not.
const LESS: u64 = 16;
const NOT_LESS: u64 = 32;

/// The three-valued results of conditions.
fn and(first: Option<bool>, second: Option<bool>) -> Option<bool> {
    match (first, second) {
        (Some(false), _) | (_, Some(false)) => Some(false),
        _ => first.and(second),
    }
}

impl Value {
    pub const UNKNOWN: Value =
        Value { bits: 0, known: 0, asked: 0, kind: Kind::Plain, is_weak: false };
    pub const DATA: Value = Value { kind: Kind::Counted, ..Value::UNKNOWN };
    /// Something about the CPU, whose value on the baseline machine is not known.
    pub const ANSWER: Value = Value { asked: !0, ..Value::UNKNOWN };

    pub const fn number(bits: u64) -> Value {
        Value { bits, known: !0, ..Value::UNKNOWN }
    }

    pub const fn address(bits: u64) -> Value {
        Value { kind: Kind::Address, ..Value::number(bits) }
    }

    pub fn is_answer(self) -> bool {
        self.asked != 0
    }

    /// An answer that is no mere choice among addresses, and that may be passed on.
    pub fn is_firm_answer(self) -> bool {
        self.is_answer() && !self.is_weak && !self.is_pointer()
    }

    pub fn is_pointer(self) -> bool {
        matches!(self.kind, Kind::Address | Kind::Inside)
    }

    pub fn exact(self) -> Option<u64> {
        (self.known == !0).then_some(self.bits)
    }

    pub fn exact_address(self) -> Option<u64> {
        self.exact().filter(|_| self.kind == Kind::Address)
    }

    /// The address that it is at, or after.
    pub fn base(self) -> Option<u64> {
        self.exact_address().or((self.kind == Kind::Inside).then_some(self.bits))
    }

    /// The same, if that is in the image.
    pub fn image_base(self) -> Option<u64> {
        self.base().filter(|&address| address < IMPORTS)
    }

    pub fn ones(self) -> u64 {
        self.bits & self.known
    }

    fn zeros(self) -> u64 {
        !self.bits & self.known
    }

    /// Whether any bit of it comes from the program's data.
    fn has_data(self) -> bool {
        !self.known & !self.asked != 0
    }

    /// The low bytes, with zeros above.
    pub fn cut(self, size: u8) -> Value {
        if size >= 8 {
            return self;
        }
        let (mask, ones) = (mask(size), self.ones());
        let kind = match self.kind {
            Kind::Address if self.exact().is_some_and(|bits| bits <= mask) => Kind::Address,
            Kind::Counted | Kind::Inside => Kind::Counted,
            Kind::Argument if self.bits & !self.known != 0 => Kind::Counted,
            Kind::Argument => Kind::Argument,
            _ => Kind::Plain,
        };
        let known = self.known | !mask;
        Value { bits: ones & mask, known, asked: self.asked & mask, kind, ..self }
    }

    /// The bits of a result, with the rest from its two sources.
    fn with(self, other: Value, ones: u64, zeros: u64, asked: u64) -> Value {
        let is = |kind| self.kind == kind || other.kind == kind;
        Value {
            bits: ones,
            known: ones | zeros,
            asked,
            kind: match () {
                _ if is(Kind::Counted) => Kind::Counted,
                _ if is(Kind::Argument) && asked == 0 => Kind::Argument,
                _ => Kind::Plain,
            },
            is_weak: asked != 0 && [self, other].iter().all(|it| it.is_weak || !it.is_answer()),
        }
    }

    pub fn compute(self, operator: Operator, right: Value, size: u8) -> Value {
        let (left, right) = (self.cut(size), right.cut(size));
        let result = match operator {
            Operator::And => left.and(right),
            Operator::Or => left.or(right),
            Operator::Xor => {
                let (known, bits) = (left.known & right.known, left.bits ^ right.bits);
                left.with(right, bits & known, !bits & known, left.asked | right.asked)
            }
            Operator::Add | Operator::Subtract => left.add(right, operator == Operator::Subtract),
            Operator::Multiply => match (left.exact(), right.exact()) {
                (Some(0), _) | (_, Some(0)) => left.mix(right, Some(0)),
                (first, second) => {
                    left.mix(right, first.zip(second).map(|(a, b)| a.wrapping_mul(b)))
                }
            },
            Operator::Mix => left.mix(right, None),
            Operator::ShiftLeft | Operator::ShiftRight | Operator::ShiftSigned => {
                left.shift(operator, right, size)
            }
            Operator::Compare => return left.compare(right, size),
            Operator::Test => return left.test(right, size),
            Operator::FlagsOf => {
                let flags = left.test(left, size);
                let (lost, asked) = (CARRY | OVERFLOW, if left.is_answer() { !0 } else { 0 });
                let kind = if left.is_answer() { flags.kind } else { Kind::Counted };
                let (bits, known) = (flags.bits & !lost, flags.known & !lost);
                return Value {
                    bits,
                    known,
                    asked: flags.asked | lost & asked,
                    kind,
                    is_weak: left.is_weak,
                };
            }
        };
        result.cut(size)
    }

    fn and(self, other: Value) -> Value {
        let firm_zeros = self.zeros() & !self.asked | other.zeros() & !other.asked;
        let asked = (self.asked | other.asked) & !firm_zeros;
        let result =
            self.with(other, self.ones() & other.ones(), self.zeros() | other.zeros(), asked);
        // Aligning the stack.
        let is_aligned =
            self.is_pointer() && other.exact().is_some_and(|mask| mask >> 32 == !0 >> 32);
        match self.base().filter(|_| is_aligned) {
            Some(base) => Value { bits: base & other.bits, ..self },
            None => result,
        }
    }

    fn or(self, other: Value) -> Value {
        // Compilers add to an aligned address in this way.
        if let (Some(address), Some(offset)) = (self.exact_address(), other.exact())
            && address & offset == 0
            && address >> 32 != 0
            && !other.is_answer()
        {
            return self.add(other, false);
        }
        let firm_ones = self.ones() & !self.asked | other.ones() & !other.asked;
        let asked = (self.asked | other.asked) & !firm_ones;
        self.with(other, self.ones() | other.ones(), self.zeros() & other.zeros(), asked)
    }

    /// An answer that is mixed with data becomes data.
    fn mix(self, other: Value, result: Option<u64>) -> Value {
        let is_answer =
            (self.is_answer() || other.is_answer()) && !self.has_data() && !other.has_data();
        let (ones, zeros) = result.map_or((0, 0), |bits| (bits, !bits));
        let mixed = self.with(other, ones, zeros, if is_answer { !0 } else { 0 });
        Value { kind: if is_answer { mixed.kind } else { Kind::Counted }, ..mixed }
    }

    fn add(self, other: Value, subtracts: bool) -> Value {
        if other.is_pointer() && !self.is_pointer() && !subtracts {
            return other.add(self, false);
        }
        let addend = other.exact().map(|bits| if subtracts { bits.wrapping_neg() } else { bits });
        let sum = self.exact().zip(addend).map(|(bits, addend)| bits.wrapping_add(addend));
        if self.is_pointer() && !other.is_pointer() {
            let asked = if self.is_answer() || other.is_answer() { !0 } else { 0 };
            let moved = Value { bits: self.bits, known: 0, ..self.with(other, 0, 0, asked) };
            return match (self.base(), sum) {
                (_, Some(bits)) => Value { bits, known: !0, kind: Kind::Address, ..moved },
                (Some(_), _) => Value { kind: Kind::Inside, ..moved },
                (None, _) => Value { kind: Kind::Address, ..moved },
            };
        }
        if let Some(addend) = addend.filter(|_| self.known == 0 && !self.is_answer()) {
            let kind =
                if self.kind == Kind::Argument || addend == 0 { self.kind } else { Kind::Counted };
            return Value { bits: self.bits.wrapping_add(addend), kind, ..self };
        }
        // With no bit in common there is no carry, and compilers use that to merge flags.
        let used = |it: Value| !it.zeros() | it.asked;
        if !subtracts && used(self) & used(other) == 0 {
            return self.or(other);
        }
        let mixed = self.mix(other, sum);
        // A carry goes upwards alone.
        let lowest = (self.asked | other.asked).trailing_zeros();
        let mut result = Value { asked: mixed.asked & (!0u64).unbounded_shl(lowest), ..mixed };
        if sum.is_none() && mixed.is_answer() {
            let (ones, zeros) = match subtracts {
                true => (other.zeros(), other.ones()),
                false => (other.ones(), other.zeros()),
            };
            let carry = u64::from(subtracts);
            let least = self.ones().wrapping_add(ones).wrapping_add(carry);
            let most = (!self.zeros()).wrapping_add(!zeros).wrapping_add(carry);
            let carries = !(most ^ self.zeros() ^ zeros) | (least ^ self.ones() ^ ones);
            result.known = self.known & other.known & carries;
            result.bits = least & result.known;
        }
        result
    }

    fn shift(self, operator: Operator, by: Value, size: u8) -> Value {
        let width = 8 * u32::from(size);
        let limit = if size == 8 { 63 } else { 31 };
        let by = by.and(Value::number(limit));
        let spread = if self.is_answer() || by.is_answer() { !0 } else { 0 };
        let Some(amount) = by.exact() else {
            return self.with(by, 0, if self.exact() == Some(0) { !0 } else { 0 }, spread);
        };
        let moved = |bits: u64| match operator {
            Operator::ShiftLeft => bits << amount,
            Operator::ShiftRight => bits >> amount,
            _ => ((bits << (64 - width)) as i64 >> (64 - width) >> amount) as u64,
        };
        let asked = if by.is_answer() { !0 } else { moved(self.asked) };
        self.with(by, moved(self.ones()), !moved(!self.zeros()), asked)
    }

    fn flags(self, other: Value, each: [(u64, Option<bool>); 4], asked: u64) -> Value {
        let with = |wanted| {
            each.iter().filter(|(_, bit)| *bit == Some(wanted)).fold(0, |all, (flag, _)| all | flag)
        };
        self.with(other, with(true), with(false) | !15, asked)
    }

    fn compare(self, other: Value, size: u8) -> Value {
        let sign = 1 << (8 * size - 1);
        let is_below = |flip: u64| {
            let range = |it: Value| {
                let ones = (it.bits ^ flip) & it.known;
                (ones, ones | !it.known)
            };
            let ((least, most), (other_least, other_most)) = (range(self), range(other));
            (most < other_least).then_some(true).or((least >= other_most).then_some(false))
        };
        let differing = (self.bits ^ other.bits) & self.known & other.known;
        let exact = self.exact().zip(other.exact());
        let is_equal = (differing != 0).then_some(false).or(exact.map(|_| true));
        let is_less = is_below(sign);
        let is_negative = exact
            .map(|(a, b)| a.wrapping_sub(b) & sign != 0)
            .or(is_less.filter(|_| other.exact() == Some(0)));
        let overflows = is_negative.zip(is_less).map(|(negative, less)| negative != less);
        let asked = self.asked | other.asked;
        let flags = self.flags(
            other,
            [
                (NEGATIVE, is_negative),
                (ZERO, is_equal),
                (CARRY, is_below(0).map(|below| !below)),
                (OVERFLOW, overflows),
            ],
            if asked == 0 { 0 } else { 15 & !if differing & !asked != 0 { ZERO } else { 0 } },
        );
        let is_null_test = size == 8 && other.exact() == Some(0);
        let is_against = |it: Value| it.exact().is_some() || it.is_firm_answer();
        let tests_flag = (is_against(self) || is_against(other)) && !is_null_test;
        let is_against_data = [self, other].iter().any(|it| !it.is_answer() && it.has_data());
        Value {
            kind: match tests_flag {
                true if self.is_firm_answer() || other.is_firm_answer() => Kind::Plain,
                true => flags.kind,
                false => Kind::Counted,
            },
            is_weak: flags.is_weak || flags.is_answer() && is_against_data,
            bits: flags.bits | is_less.map_or(0, |is_less| if is_less { LESS } else { NOT_LESS }),
            ..flags
        }
    }

    fn test(self, other: Value, size: u8) -> Value {
        let (both, sign) = (self.and(other), 1 << (8 * size - 1));
        let is_zero = (both.ones() != 0).then_some(false).or(both.exact().map(|_| true));
        let is_negative = (both.known & sign != 0).then_some(both.bits & sign != 0);
        let asked = if both.asked & sign != 0 { NEGATIVE } else { 0 }
            | if both.is_answer() && both.ones() & !both.asked == 0 { ZERO } else { 0 };
        // Arm clears the carry, and x86 clears the borrow. Compilers rely on x86's alone.
        let each = [
            (NEGATIVE, is_negative),
            (ZERO, is_zero),
            (CARRY, Some(true)),
            (OVERFLOW, Some(false)),
        ];
        let flags = self.flags(other, each, asked);
        let is_null_test = both.known >> 32 == 0;
        Value { kind: if is_null_test { Kind::Counted } else { flags.kind }, ..flags }
    }

    /// One or zero, from flags.
    pub fn holds(self, condition: Condition, is_opposite: bool) -> Value {
        let flag = |bit: u64| (self.known & bit != 0).then_some(self.bits & bit != 0);
        let is_unequal = flag(ZERO).map(|zero| !zero);
        let by_signs = flag(NEGATIVE).zip(flag(OVERFLOW)).map(|(first, second)| first == second);
        let ordered = self.ones() & (LESS | NOT_LESS);
        let is_not_less = (ordered != 0).then_some(ordered == NOT_LESS).or(by_signs);
        let (result, read) = match condition {
            Condition::Equal => (flag(ZERO), ZERO),
            Condition::NotBelow => (flag(CARRY), CARRY),
            Condition::Negative => (flag(NEGATIVE), NEGATIVE),
            Condition::Overflow => (flag(OVERFLOW), OVERFLOW),
            Condition::Above => (and(flag(CARRY), is_unequal), CARRY | ZERO),
            Condition::NotLess => (is_not_less, NEGATIVE | OVERFLOW),
            Condition::Greater => (and(is_not_less, is_unequal), NEGATIVE | OVERFLOW | ZERO),
            Condition::Always => (Some(true), 0),
        };
        let (ones, zeros) = result.map_or((0, 0), |result| {
            (u64::from(result != is_opposite), u64::from(result == is_opposite))
        });
        self.with(self, ones, zeros | !1, u64::from(self.asked & read != 0))
    }

    /// Either of the two.
    pub fn join(self, other: Value) -> Value {
        if self == other {
            return self;
        }
        let (ones, zeros) = (self.ones() & other.ones(), self.zeros() & other.zeros());
        let joined = self.with(other, ones, zeros, self.asked | other.asked);
        let is_known_pointer = |it: &Value| it.base().is_some();
        match [self, other].iter().filter_map(|it| it.base()).min() {
            Some(_) if self.exact_address() == other.exact_address() && joined.known == !0 => {
                Value { kind: Kind::Address, ..joined }
            }
            Some(bits) if [self, other].iter().all(is_known_pointer) || bits >> 32 != 0 => {
                Value { bits, known: 0, kind: Kind::Inside, ..joined }
            }
            _ if self.is_pointer() || other.is_pointer() => {
                let kind = if joined.is_answer() { Kind::Address } else { Kind::Plain };
                Value { bits: 0, known: 0, kind, ..joined }
            }
            _ => joined,
        }
    }

    /// The same, where a check makes the choice. If `is_decided`, the baseline machine takes `self`.
    ///
    /// A constant that a check chooses is an answer. The result of work that it chooses is not.
    pub fn choose(self, other: Value, is_decided: bool, is_weak: bool) -> Value {
        let chosen = if is_decided { self } else { self.join(other) };
        let mut differing = (self.bits ^ other.bits) & self.known & other.known;
        if self.exact().is_none() && other.exact().is_none() {
            differing |= self.ones() ^ other.ones();
        } else if (self.known & other.known) >> 8 == !0 >> 8 {
            // As in `has_avx2 && is_enabled`.
            differing |= !(self.known & other.known);
        }
        let is_among_addresses = self.is_pointer() || other.is_pointer();
        let asked = self.asked | other.asked | differing;
        let is_firm = |it: Value| it.is_answer() && !it.is_weak;
        let is_weak = !(is_firm(self) || is_firm(other) || differing != 0 && !is_weak);
        match asked {
            0 => chosen,
            _ if is_among_addresses && !is_decided && differing != 0 => {
                Value { kind: Kind::Address, is_weak, ..Value::ANSWER }
            }
            _ if is_among_addresses => Value { asked: !0, is_weak, ..chosen },
            _ if chosen.kind == Kind::Argument => Value { asked, is_weak, ..Value::UNKNOWN },
            _ => Value { asked, is_weak, kind: Kind::Plain, ..chosen },
        }
    }

    /// The same as `join`, but sure to settle after few rounds of a loop.
    pub fn widen(self, other: Value) -> Value {
        match self.join(other) {
            joined if joined == self || joined.is_answer() => joined,
            joined if joined.kind == Kind::Inside && joined.bits >= self.bits => joined,
            joined if joined.kind == Kind::Inside && self.kind != Kind::Inside => joined,
            joined if joined.kind == Kind::Inside => self,
            joined => Value { bits: 0, known: 0, ..joined },
        }
    }
}

#[test]
fn what_is_known_of_a_result_is_true_of_any_numbers_that_fit() {
    use Condition::*;
    use Operator::*;
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200_000 {
        let size = [1, 2, 4, 8][random.usize(..4)];
        let mut number = || {
            let bits = random.u64(..) >> random.u32(..64) ^ if random.bool() { !0 } else { 0 };
            let known = [!0, random.u64(..), random.u64(..) | random.u64(..) | random.u64(..)]
                [random.usize(..3)];
            (
                bits,
                Value {
                    bits: bits & known,
                    known,
                    asked: [0, !0][random.usize(..2)],
                    ..Value::UNKNOWN
                },
            )
        };
        let ((a, left), (b, right)) = (number(), number());
        let (a, b, unused) = (a & mask(size), b & mask(size), 64 - 8 * u32::from(size));
        let (signed, shift) =
            (|it: u64| (it << unused) as i64 >> unused, b & if size == 8 { 63 } else { 31 });
        let fits = |value: Value, bits: u64| (value.bits ^ bits) & value.known == 0;
        for (operator, result) in [
            (Add, a.wrapping_add(b)),
            (Subtract, a.wrapping_sub(b)),
            (Multiply, a.wrapping_mul(b)),
            (And, a & b),
            (Or, a | b),
            (Xor, a ^ b),
            (ShiftLeft, a << shift),
            (ShiftRight, a >> shift),
            (ShiftSigned, (signed(a) >> shift) as u64),
        ] {
            let value = left.compute(operator, right, size);
            assert!(fits(value, result & mask(size)), "{operator:?} {size} {left:x?} {right:x?}");
            assert!(left.known & right.known != !0 || value.exact().is_some(), "{operator:?}");
        }
        let flags = left.compute(Compare, right, size);
        for (condition, holds) in [
            (Equal, a == b),
            (NotBelow, a >= b),
            (Above, a > b),
            (Negative, signed(a.wrapping_sub(b)) < 0),
            (NotLess, signed(a) >= signed(b)),
            (Greater, signed(a) > signed(b)),
        ] {
            assert!(
                fits(flags.holds(condition, false), holds.into()),
                "{condition:?} {size} {left:x?} {right:x?}"
            );
        }
        assert!(fits(left.compute(Test, right, size).holds(Equal, true), (a & b != 0).into()));
        assert!([a, b].iter().all(|&it| fits(left.join(right).cut(size), it)));
    }
}
