// The inspector's commands. docs/operating.md describes them.
#pragma once

#include "console/options.hpp"

namespace shmq::inspect {

console::ExitStatus run_configure(console::Options& options);
console::ExitStatus run_create(console::Options& options);
console::ExitStatus run_doctor(console::Options& options);
console::ExitStatus run_inspect(console::Options& options);
console::ExitStatus run_ls(console::Options& options);
console::ExitStatus run_metrics(console::Options& options);
console::ExitStatus run_put(console::Options& options);
console::ExitStatus run_rm(console::Options& options);
console::ExitStatus run_sync(console::Options& options);
console::ExitStatus run_tail(console::Options& options);
console::ExitStatus run_top(console::Options& options);

}  // namespace shmq::inspect
