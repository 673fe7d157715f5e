// The first bytes of every file, and the check that they are ours.
#pragma once

#include <array>
#include <cstdint>

#include "format/shared.hpp"
#include "os/file.hpp"

namespace shmq::format {

/// Any change to a struct in this folder, or to what its words mean, raises this.
inline constexpr std::uint32_t version = 3;
/// Files from this version on are read as they are, because whatever has been added since lies in
/// bytes that were zero and means nothing while it is. Only the strings are rebuilt.
inline constexpr std::uint32_t oldest_version = 2;

inline constexpr std::array<char, 8> magic = {'\x89', 's', 'h', 'm', 'q', '\r', '\n', '\x1a'};

enum class FileKind : std::uint32_t {
  store = 1,
  stream = 2,
  list = 3,
  inbox = 4,
  strings = 5,
  subscribers = 6,
  journal = 7,
};

/// Whether it is the log of a key. All such kinds share one set of file names.
constexpr bool is_key(FileKind kind) noexcept {
  return kind == FileKind::stream || kind == FileKind::list;
}

/// For messages: "stream".
const char* noun(FileKind kind) noexcept;

/// Written before the file has a name. Afterwards only the store file's version rises.
struct Identity {
  std::array<char, 8> magic;
  std::uint32_t version;
  FileKind kind;
  std::uint64_t store;  // Random. Peer IDs and doorbells mean something only within one store.
  std::uint64_t file;   // Random.
};
SHMQ_ASSERT_LAYOUT(Identity, 32, (version, 8), (kind, 12), (store, 16), (file, 24));

Identity make_identity(FileKind kind, std::uint64_t store);

/// Throws unless the file is of this kind, of a version that can be read, and at least `min_size`
/// long. One kind of key passes for another.
Identity check_identity(const os::File& file, FileKind kind, std::uint64_t min_size);

[[noreturn]] void fail_corrupt(const std::string& path, FileKind kind, const char* fault);

}  // namespace shmq::format

namespace shmq {
using format::FileKind;
}  // namespace shmq
