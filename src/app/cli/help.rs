//! The examples at the end of each `--help`.

pub(super) const MAIN: &str = "\
Examples:
  ringlab sweep                                  compare modulo, a plain ring and virtual nodes
  ringlab size --nodes 50 --peak 1.10            how many virtual nodes are enough?
  ringlab balance nginx.conf                     how balanced is this upstream, and why?
  ringlab diff nginx.conf --add 10.0.0.9:8080    which keys does one more server remap?

Exit status: 0 success; 1 a threshold, an expectation or --check failed; 2 invalid arguments, or an
input or output error.";

pub(super) const RUN: &str = "\
Exits with 1 if a threshold or an [[expect]] table fails.

Examples:
  ringlab run experiments
  ringlab run experiments --check
  ringlab run my-question.toml --out charts";

pub(super) const EMBED: &str = "\
Fills the lines between `<!-- from EXPERIMENT: SECTION -->` and `<!-- end -->`. SECTION is a heading
of the report (Findings), Answer, a table's number (Table 1), or a chart's name (peak).

Examples:
  ringlab embed design.md
  ringlab embed design.md --check";

pub(super) const LIST: &str = "\
Examples:
  ringlab list
  ringlab list ring";

pub(super) const PLOT: &str = "\
To change the charts, first edit the title, [style] or [[chart]] tables in DIR/experiment.toml.

Example:
  ringlab plot charts";

pub(super) const LOCATE: &str = "\
Prints node<TAB>key. Without keys or key flags, reads keys from standard input.

Examples:
  ringlab locate nutcracker.yml user:1 user:2
  ringlab locate nodes.txt --scheme ring:replicas=2 --key-file keys.txt";

pub(super) const COMPLETIONS: &str = "\
Example:
  ringlab completions bash > ringlab.bash";
