/// Makes `require()` of this napi-rs add-on throw an `Error` on an unsuitable CPU. Its `message` is
/// the refusal, and its `code` is `ERR_UNSUPPORTED_CPU`. It takes [`guard!`](crate::guard!)'s `require` and `help`.
///
/// ```
/// cpuguard::node!(help = "npm install myaddon-compat");
/// # fn main() {}
/// ```
///
/// If the CPU lacks what the whole build needs, and not just `require`, none of the add-on's
/// constructors or destructors run. Where that cannot be arranged, as on macOS, a warning comes first.
#[macro_export]
macro_rules! node {
    ($($options:tt)*) => {
        $crate::__guard!(Node {} $($options)*);
    };
}

/// `$plan` is a call of `plan`, which the attribute writes so that an error points at the value.
#[macro_export]
#[doc(hidden)]
macro_rules! __export {
    (
        ($symbol:expr) $abi:literal $real:ident $parameters:tt ($result:ty) ($value:expr)
        ($plan:expr) [$($message:ident)?] $($options:tt)*
    ) => {
        $crate::__guard!(Export {
            const CPUGUARD_VALUE: $result = $value;
            const CPUGUARD_PLAN: $crate::__private::Plan = $plan;
            $crate::__private::gate!(
                cpuguard_entry, $symbol, CPUGUARD_GUARD, $abi $real $parameters,
                CPUGUARD_VALUE: $result, CPUGUARD_PLAN
            );
            $($crate::__private::message_gate!(cpuguard_entry, ::core::stringify!($message), CPUGUARD_GUARD);)?
        } $($options)*);
    };
}
