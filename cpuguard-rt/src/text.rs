//! Building text in constants and before `main`, where `core::fmt` cannot be used.

/// Appends to a buffer. What does not fit is dropped but counted, so an empty buffer measures.
pub struct Text<'a> {
    buffer: &'a mut [u8],
    length: usize,
}

impl<'a> Text<'a> {
    pub const fn new(buffer: &'a mut [u8]) -> Text<'a> {
        Text { buffer, length: 0 }
    }

    #[inline(never)]
    pub const fn byte(&mut self, byte: u8) -> &mut Self {
        if self.length < self.buffer.len() {
            self.buffer[self.length] = byte;
        }
        self.length += 1;
        self
    }

    #[inline(never)]
    pub const fn bytes(&mut self, mut bytes: &[u8]) -> &mut Self {
        while let [first, rest @ ..] = bytes {
            self.byte(*first);
            bytes = rest;
        }
        self
    }

    pub const fn str(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    /// Appends a short piece of untrusted text as printable ASCII on one line.
    #[inline(never)]
    pub const fn excerpt(&mut self, bytes: &[u8]) -> &mut Self {
        const LONGEST: usize = 64;
        let mut at = 0;
        while at < bytes.len() && at < LONGEST {
            self.byte(if matches!(bytes[at], b' '..=b'~') { bytes[at] } else { b'?' });
            at += 1;
        }
        self.str(if bytes.len() > LONGEST { "..." } else { "" })
    }

    /// The length of all that was appended, whether or not it fitted.
    pub const fn length(&self) -> usize {
        self.length
    }

    pub const fn written(&self) -> &[u8] {
        split(self.buffer, self.length).0
    }

    /// Stops the compiler with this text, when called in a constant.
    #[track_caller]
    pub const fn fail(&self) -> ! {
        match core::str::from_utf8(self.written()) {
            Ok(message) => panic!("{}", message),
            Err(_) => panic!("invalid argument to cpuguard"),
        }
    }
}

/// `split_at` that cannot panic: past the end, the second half is empty.
pub const fn split(bytes: &[u8], at: usize) -> (&[u8], &[u8]) {
    match bytes.split_at_checked(at) {
        Some(halves) => halves,
        None => (bytes, &[]),
    }
}

/// The bytes before the first `delimiter`, and those after it.
#[inline(never)]
pub const fn until(bytes: &[u8], delimiter: u8) -> (&[u8], &[u8]) {
    let mut at = 0;
    while at < bytes.len() && bytes[at] != delimiter {
        at += 1;
    }
    let (head, tail) = split(bytes, at);
    (head, split(tail, 1).1)
}

/// `==` for constants. It also keeps `memcmp`, which a program may replace, out of the core.
#[inline(never)]
pub const fn same(mut left: &[u8], mut right: &[u8]) -> bool {
    while let ([a, left_rest @ ..], [b, right_rest @ ..]) = (left, right) {
        if *a != *b {
            return false;
        }
        (left, right) = (left_rest, right_rest);
    }
    left.is_empty() && right.is_empty()
}

pub const fn starts(bytes: &[u8], prefix: &[u8]) -> bool {
    same(split(bytes, prefix.len()).0, prefix)
}
