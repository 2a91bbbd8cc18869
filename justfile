# List the recipes
default:
    @just --list

# Run every experiment, and write its CSV files, charts and report to results/
experiment:
    cargo run --release -- run experiments

# Redraw the charts of every result from its CSV files, without simulating
plot:
    for settings in results/*/experiment.toml; do cargo run --release --quiet -- plot "$(dirname "$settings")" || exit; done

# Run the tests
test:
    cargo test

# Time ringlab beside other crates, and record that in results/benchmarks
bench: && docs
    cargo bench
    cargo run --example record_benchmarks

# Time every command under every scheme, or only those named, and record that in results/commands
bench-commands *schemes: && docs
    cargo build --release
    cargo run --example record_benchmarks -- target/release/ringlab {{schemes}}

# Copy the figures in results/ into the README and the docs
docs:
    cargo run --release --quiet -- embed README.md docs/*.md

# Check predictions against running nginx, HAProxy, twemproxy and Redis
verify:
    cargo test --test live -- --ignored

# Fuzz one parser with cargo-fuzz; docs/architecture.md lists them
fuzz parser seconds="600":
    mkdir -p fuzz/corpus/{{parser}}
    RINGLAB_PARSER={{parser}} cargo fuzz run --sanitizer none parsers fuzz/corpus/{{parser}} -- -max_total_time={{seconds}} -timeout=20
