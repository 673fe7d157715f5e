#include "format/identity.hpp"

#include <algorithm>

#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq::format {
namespace {

constexpr std::array<char, 8> magic = {'\x89', 's', 'h', 'm', 'q', '\r', '\n', '\x1a'};

}  // namespace

Identity make_identity(FileKind kind, std::uint64_t store) {
  return {magic, version, kind, store, os::random_word()};
}

Identity check_identity(const os::File& file, FileKind kind, std::uint64_t min_size) {
  Identity identity{};
  const std::size_t size = file.read_start(std::as_writable_bytes(std::span(&identity, 1)));
  const bool whole = size == sizeof identity;
  const bool magic_so_far = std::equal(magic.begin(), magic.begin() + std::min(size, magic.size()),
                                       identity.magic.begin());
  if (whole && magic_so_far && identity.version != version) {
    os::fail(Errc::version_mismatch,
             os::quote(file.path()) + " has format version " + std::to_string(identity.version) +
                 " and this build of shmq reads version " + std::to_string(version) +
                 "; use the build that made it, or another store");
  }
  if (!magic_so_far || (whole && identity.kind != kind)) {
    os::fail(Errc::foreign_file, os::quote(file.path()) + " is not a shmq " +
                                     (kind == FileKind::store ? "store" : "stream") +
                                     " file; move it away, or use another store");
  }
  if (file.status().size < min_size) fail_corrupt(file.path(), kind, "it is cut short");
  return identity;
}

void fail_corrupt(const std::string& path, FileKind kind, const char* fault) {
  os::fail(Errc::corrupt, os::quote(path) + " is corrupt: " + fault +
                              "; restore it from a copy, or " +
                              (kind == FileKind::store ? "remove the store" : "delete the stream"));
}

}  // namespace shmq::format
