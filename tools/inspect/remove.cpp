// `shmq rm`.
#include <cstdlib>

#include <shmq/maintenance.hpp>

#include "inspect/common.hpp"

namespace shmq::inspect {

console::ExitStatus run_rm(console::Options& options) {
  std::optional<std::string> operand;
  RemoveIf only_if = RemoveIf::finished;
  const console::Syntax syntax{
      .usage = "[STORE]",
      .description =
          "Removes a whole store; for one key there is DEL. It refuses while a process has the "
          "store\n"
          "open, or while it holds unconsumed work. Files that are not shmq's stay.",
      .operands = {{"STORE", "", "The same as --store", [&](Word word) { operand = word; }, true}},
      .options = {
          {"-f,--force", "", "Remove it all the same", [&](Word) { only_if = RemoveIf::always; }}}};
  if (const auto status = console::parse_subcommand(syntax, options)) return *status;
  const char* const usual = std::getenv("SHMQ_STORE");
  const bool by_option = options.store_is_named && (usual == nullptr || options.store != usual);
  if (operand ? by_option && *operand != options.store : !options.store_is_named) {
    console::print(stderr, "name the one store to remove; to delete a key, use DEL\n");
    return console::ExitStatus::usage;
  }
  const std::string store = operand.value_or(options.store);
  std::vector<std::string> left;
  try {
    left = remove_store(store, only_if);
  } catch (const Error& error) {
    if (error.code() != Errc::in_use) throw;
    throw std::runtime_error(error.what() +
                             std::string("; to remove it all the same, add --force"));
  }
  if (options.format == console::Format::json) {
    commands::Map map;
    map.add("removed", store);
    map.add("left", commands::Array(left.begin(), left.end()));
    print_json(std::move(map));
  } else if (!left.empty()) {
    console::print(stdout, "The directory stays, with " +
                               counted(left.size(), "file that is not shmq's: ",
                                       "files that are not shmq's, such as ") +
                               shown(left.front()) + '\n');
  }
  return console::ExitStatus::success;
}

}  // namespace shmq::inspect
