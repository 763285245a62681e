fn main() -> std::process::ExitCode {
    thanos_receive_controller::run()
}
