fn main() {
    cpuguard_build::internal::explain_illegal_instructions();
    cpuguard_build::internal::generate();
}
