#include "bridge/remote_stream.hpp"

namespace shmq::bridge {

RemoteStream RemoteStream::from(const redisReply& info) {
  if (info.type == REDIS_REPLY_ERROR) return {};
  const auto value = [&](std::string_view name) -> const redisReply& {
    for (std::size_t index = 0; index < items(info).size(); index += 2) {
      if (text(item(info, index)) == name) return item(info, index + 1);
    }
    throw std::runtime_error("the server is too old: the bridge needs Redis 7 or Valkey");
  };
  const redisReply& first = value("first-entry");
  return {.last_id = parse_id(text(value("last-generated-id"))),
          .first_id = items(first).empty() ? std::nullopt : std::optional(id_of(first)),
          .max_deleted_id = parse_id(text(value("max-deleted-entry-id"))),
          .entries_added = number(value("entries-added")),
          .length = number(value("length"))};
}

Id parse_id(std::string_view written) {
  if (const auto id = Id::parse(written)) return *id;
  throw std::runtime_error("the server sent something else in place of an entry's ID");
}

bool has_fields_of(const redisReply& entry, const Entry& local) {
  std::span<redisReply* const> rest = items(item(entry, 1));
  for (const Field& field : local) {
    if (rest.size() < 2 || field != Field{text(*rest[0]), text(*rest[1])}) return false;
    rest = rest.subspan(2);
  }
  return rest.empty();
}

}  // namespace shmq::bridge
