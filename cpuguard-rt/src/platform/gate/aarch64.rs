//! The gate on AArch64.

#[macro_export]
#[doc(hidden)]
macro_rules! gate_code {
    () => {
        ::core::concat!(
            "hint #34\n",
            $crate::load_address!("x16", "{guard}"), "
            ldarb w17, [x16]\n cmp w17, {passed}\n b.ne 2f\n b {real}
            2: stp x29, x30, [sp, #-224]!
            stp x0, x1, [sp, #16]\n stp x2, x3, [sp, #32]\n stp x4, x5, [sp, #48]\n stp x6, x7, [sp, #64]\n str x8, [sp, #80]
            stp q0, q1, [sp, #96]\n stp q2, q3, [sp, #128]\n stp q4, q5, [sp, #160]\n stp q6, q7, [sp, #192]
            mov x0, x16\n bl {admits}\n tst w0, #1
            ldp x0, x1, [sp, #16]\n ldp x2, x3, [sp, #32]\n ldp x4, x5, [sp, #48]\n ldp x6, x7, [sp, #64]\n ldr x8, [sp, #80]
            ldp q0, q1, [sp, #96]\n ldp q2, q3, [sp, #128]\n ldp q4, q5, [sp, #160]\n ldp q6, q7, [sp, #192]
            ldp x29, x30, [sp], #224
            b.eq 3f\n b {real}

            3:", $crate::load_address!("x16", "{value}"), "
            .if {by_compiler}
                mov x0, x16\n b {compiled}
            .elseif {in_memory}
                mov x0, #({size} & 0xffff)\n movk x0, #({size} >> 16), lsl #16
                4: subs x0, x0, #1\n ldrb w1, [x16, x0]\n strb w1, [x8, x0]\n b.ne 4b
            .else
                ldp x0, x1, [x16, #{integer}]
                ldur d0, [x16]\n ldur d1, [x16, #{float}]\n ldur d2, [x16, #2 * {float}]\n ldur d3, [x16, #3 * {float}]
                .if {signed_size} == 1\n sxtb w0, w0\n .elseif {signed_size} == 2\n sxth w0, w0\n .endif
            .endif
            ret"
        )
    };
}
