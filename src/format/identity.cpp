#include "format/identity.hpp"

#include <algorithm>

#include "os/failure.hpp"
#include "os/random.hpp"

namespace shmq::format {
namespace {

const char* remedy(FileKind kind) noexcept {
  if (kind == FileKind::strings) return "remove it, and with it all strings";
  if (kind == FileKind::subscribers) return "stop all subscribers and remove it";
  if (kind == FileKind::inbox || kind == FileKind::journal) return "make a new subscriber";
  if (kind == FileKind::list) return "delete the list";
  return kind == FileKind::stream ? "delete the stream" : "remove the store";
}

}  // namespace

const char* noun(FileKind kind) noexcept {
  // clang-format off
  switch (kind) {
    case FileKind::store: return "store";
    case FileKind::stream: return "stream";
    case FileKind::list: return "list";
    case FileKind::inbox: return "inbox";
    case FileKind::strings: return "string";
    case FileKind::subscribers: return "subscribers";
    case FileKind::journal: return "journal";
  }
  // clang-format on
  return "log";
}

Identity make_identity(FileKind kind, std::uint64_t store) {
  return {magic, version, kind, store, os::random_word()};
}

Identity check_identity(const os::File& file, FileKind kind, std::uint64_t min_size) {
  Identity identity{};
  const std::size_t size = file.read_start(std::as_writable_bytes(std::span(&identity, 1)));
  const bool whole = size == sizeof identity;
  const bool magic_so_far = std::equal(magic.begin(), magic.begin() + std::min(size, magic.size()),
                                       identity.magic.begin());
  if (whole && magic_so_far && (identity.version < oldest_version || identity.version > version)) {
    os::fail(Errc::version_mismatch,
             os::quote(file.path()) + " has format version " + std::to_string(identity.version) +
                 " and this build of shmq reads versions " + std::to_string(oldest_version) +
                 " to " + std::to_string(version) +
                 "; use the build that made it, or another store");
  }
  const bool kind_fits = is_key(kind) ? is_key(identity.kind) : identity.kind == kind;
  if (!magic_so_far || (whole && !kind_fits)) {
    os::fail(Errc::foreign_file, os::quote(file.path()) + " is not a shmq " + noun(kind) +
                                     " file; move it away, or use another store");
  }
  if (file.status().size < min_size) fail_corrupt(file.path(), kind, "it is cut short");
  return identity;
}

void fail_corrupt(const std::string& path, FileKind kind, const char* fault) {
  os::fail(Errc::corrupt, os::quote(path) + " is corrupt: " + fault +
                              "; restore it from a copy, or " + remedy(kind));
}

}  // namespace shmq::format
