// What the inspector's commands share.
#pragma once

#include <optional>
#include <stdexcept>
#include <string>

#include <shmq/observer.hpp>

#include "console/options.hpp"
#include "console/quantities.hpp"
#include "inspect/subcommands.hpp"
#include "inspect/text.hpp"
#include "inspect/wording.hpp"

namespace shmq::inspect {

using Word = const std::string&;

inline console::Parameter key_operand(std::string& key, std::string help) {
  return {"KEY", "", std::move(help), [&key](Word word) { key = word; }};
}

/// Stands for --store.
inline console::Parameter store_operand(console::Options& options) {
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
  console::print(stdout, reply, console::Format::json);
}

inline commands::Reply word_reply(std::string_view word) { return commands::Bulk(word); }

}  // namespace shmq::inspect
