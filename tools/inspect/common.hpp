// What the inspector's commands share.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include <shmq/observer.hpp>

#include "cli/subcommands.hpp"
#include "inspect/text.hpp"
#include "inspect/wording.hpp"

namespace shmq::inspect {

using Word = const std::string&;

inline cli::Parameter key_operand(std::string& key, std::string help) {
  return {"KEY", "", std::move(help), [&key](Word word) { key = word; }};
}

/// Stands for --store.
inline cli::Parameter store_operand(cli::Options& options) {
  return {.name = "STORE",
          .value = "",
          .help = "The same as --store",
          .take =
              [&options](Word word) {
                options.store = word;
                options.store_is_named = true;
              },
          .is_optional = true};
}

[[noreturn]] inline void fail_no_key(const Observer& observer, const std::string& key) {
  throw std::runtime_error("there is no key " + in_quotes(key) + " in the store " +
                           in_quotes(observer.path().native()));
}

inline void print_json(const commands::Reply& reply) {
  cli::print(stdout, reply, cli::Format::json);
}

inline commands::Reply word_reply(std::string_view word) { return commands::Bulk(word); }

}  // namespace shmq::inspect
