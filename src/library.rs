/// Makes `require()` of this napi-rs add-on throw an `Error` on an unsuitable CPU. Its `message` is
/// the refusal, and its `code` is `ERR_UNSUPPORTED_CPU`. It takes [`guard!`](crate::guard!)'s `require` and `help`.
///
/// ```
/// cpuguard::node!(help = "npm install myaddon-compat");
/// # fn main() {}
/// ```
///
/// If the CPU lacks what the whole build needs, and not just `require`, none of the add-on's
/// constructors or destructors run. On macOS it can only print a warning.
#[macro_export]
macro_rules! node {
    ($($options:tt)*) => {
        const _: () = {
            $crate::__define_guard!(in_library(refuse_require); $($options)*);
        };
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! __python {
    ($($options:tt)*) => {
        const _: () = {
            $crate::__define_guard!(in_library(refuse_import); $($options)*);
        };
    };
}

#[macro_export]
#[doc(hidden)]
macro_rules! __export {
    (
        $symbol:literal $real:ident $parameters:tt ($result:ty) [$($field:tt)*] ($value:expr)
        [$($message:ident)?] $action:ident $($options:tt)*
    ) => {
        const _: () = {
            $crate::__define_guard!(in_library($action); $($options)*);
            static CPUGUARD_VALUE: $crate::__private::Returned<$result> = $crate::__private::Returned::new(const { $value });
            $crate::__private::gate!($symbol, CPUGUARD_GUARD, $real $parameters, CPUGUARD_VALUE: $result, $($field)*);
            $($crate::__private::message_gate!(::core::stringify!($message), CPUGUARD_GUARD);)?
        };
    };
}
