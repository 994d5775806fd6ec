//! ELF's sections. Linkers sort `.init_array` by these numbers, and put the unnumbered last.

#[macro_export]
#[doc(hidden)]
macro_rules! section {
    (record) => {
        $crate::record_section!(elf)
    };
    ($pass:literal) => {
        ::core::concat!(".init_array.0000", $pass)
    };
}
