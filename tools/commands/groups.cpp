// XGROUP: managing consumer groups and their consumers.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>

#include "commands/handlers.hpp"
#include "commands/lookups.hpp"

namespace shmq::commands {
namespace {

constexpr std::string_view no_key =
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use "
    "the MKSTREAM option to create an empty stream automatically.";

Group take_group(Call& call) {
  const std::string_view key = call.args.take();
  return existing_group(call.keys, key, call.args.take(), no_key)->group();
}

/// The arguments of CREATE and SETID.
class Placement {
 public:
  Placement(Arguments& args, bool may_create)
      : subcommand_(args.taken()), key_(args.take()), group_(args.take()), id_(args.take()) {
    while (!args.empty()) {
      if (may_create && args.take_keyword("MKSTREAM")) {
        creates_ = true;
      } else if (args.take_keyword("ENTRIESREAD", 1)) {
        entries_read_ = parse_integer(args.take());
        ++figures_;
        if (entries_read_ < -1) throw Refusal{"ERR value for ENTRIESREAD must be positive or -1"};
      } else {
        refuse_subcommand("XGROUP", subcommand_);
      }
    }
  }

  [[nodiscard]] std::string_view key() const noexcept { return key_; }
  [[nodiscard]] std::string_view group() const noexcept { return group_; }
  [[nodiscard]] bool creates() const noexcept { return creates_; }

  /// Refuses what Redis refuses only once it has found the key.
  [[nodiscard]] Start start(Id (*parse)(std::string_view, std::uint64_t)) const {
    if (figures_ > 1) refuse_subcommand("XGROUP", subcommand_);
    return id_ == "$" ? Start::now() : Start::after(parse(id_, 0));
  }

  [[nodiscard]] std::optional<std::uint64_t> entries_read(const Stream& stream) const {
    if (entries_read_ < 0) return std::nullopt;
    return std::min(static_cast<std::uint64_t>(entries_read_), stream.info().entries_added);
  }

 private:
  std::string_view subcommand_;
  std::string_view key_;
  std::string_view group_;
  std::string_view id_;
  bool creates_ = false;
  std::int64_t entries_read_ = -1;
  std::size_t figures_ = 0;
};

}  // namespace

Reply xgroup_create(Call& call) {
  const Placement placement(call.args, true);
  // Whatever can be refused is refused before the stream is created.
  std::optional<Stream> stream = call.keys.find_stream(placement.key());
  if (!stream && !placement.creates()) throw Refusal{no_key};
  const Start start = placement.start(parse_id);
  if (placement.group().size() > limits::group_name_bytes) {
    throw Refusal{"ERR a group's name takes at most ", std::to_string(limits::group_name_bytes),
                  " bytes; choose a shorter one"};
  }
  if (!stream) stream = call.keys.stream(placement.key());
  stream->create_group(placement.group(), start, placement.entries_read(*stream));
  return ok;
}

Reply xgroup_setid(Call& call) {
  const Placement placement(call.args, false);
  const auto open = existing_group(call.keys, placement.key(), placement.group(), no_key);
  open->group().seek(placement.start(parse_bound), placement.entries_read(open->stream()));
  return ok;
}

Reply xgroup_destroy(Call& call) {
  const Stream stream = existing_stream(call.keys, call.args.take(), no_key);
  return count_reply(stream.destroy_group(call.args.take()) ? 1 : 0);
}

Reply xgroup_createconsumer(Call& call) {
  const Group group = take_group(call);
  return count_reply(group.create_consumer(call.args.take()) ? 1 : 0);
}

Reply xgroup_delconsumer(Call& call) {
  const Group group = take_group(call);
  return count_reply(group.delete_consumer(call.args.take()));
}

}  // namespace shmq::commands
