// The commands that are shmq's own, not Redis's.
#pragma once

#include <array>
#include <string_view>

#include "console/options.hpp"
#include "inspect/subcommands.hpp"

namespace shmq::cli {

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  /// `options.command` begins with the name. What it throws is printed as an error.
  console::ExitStatus (*run)(console::Options& options);
};

console::ExitStatus run_bridge(console::Options& options);
console::ExitStatus run_dead(console::Options& options);
console::ExitStatus run_help(console::Options& options);
console::ExitStatus run_serve(console::Options& options);
console::ExitStatus run_snapshot(console::Options& options);
console::ExitStatus run_work(console::Options& options);

inline constexpr auto subcommands = std::to_array<Subcommand>({
    {"bridge", "Copy a stream to or from Redis or Valkey", run_bridge},
    {"configure", "Change a stream's capacity and policy, or a store's mode and sync",
     inspect::run_configure},
    {"create", "Create a store or a stream, with its settings", inspect::run_create},
    {"dead", "List, retry or drop a group's dead letters", run_dead},
    {"doctor", "Check a store and its surroundings, or repair it", inspect::run_doctor},
    {"help", "Describe a command", run_help},
    {"inspect", "Show who is behind, who is dead, and what holds the room in a key",
     inspect::run_inspect},
    {"ls", "List the keys of a store, or the stores", inspect::run_ls},
    {"metrics", "Print figures in Prometheus's text format", inspect::run_metrics},
    {"put", "Add lines or JSON Lines from standard input", inspect::run_put},
    {"rm", "Remove a store", inspect::run_rm},
    {"serve", "Serve a store to Redis clients", run_serve},
    {"snapshot", "Save a live store in a file, or load one", run_snapshot},
    {"sync", "Write a store to its disk now, or show or set when that happens", inspect::run_sync},
    {"tail", "Print or follow a stream's entries", inspect::run_tail},
    {"top", "Watch rates, lag and fill, live", inspect::run_top},
    {"work", "Run a program for each entry that a group delivers", run_work},
});

}  // namespace shmq::cli
