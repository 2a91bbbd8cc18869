//! The `ringlab` command.

/// It keeps freed memory and takes it in huge pages. With glibc's allocator, faulting in the memory
/// of each ring is a third of a short sweep.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    ringlab::cli::main()
}
