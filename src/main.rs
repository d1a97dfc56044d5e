fn main() -> std::process::ExitCode {
    aidlc::cli::main()
}
