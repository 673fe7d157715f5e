// The names of the files in a store's directory: how each is made, and how it is recognised.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "format/identity.hpp"
#include "format/store_file.hpp"

namespace shmq::format {

inline constexpr const char* store_file_name = "store";
inline constexpr const char* strings_file_name = "strings";
inline constexpr const char* subscribers_file_name = "subscribers";
/// A writer of version 0.2 that died while replacing the strings file has left this file.
inline constexpr const char* old_pending_strings_name = "strings.new";
/// The directory in which a repair, or the loading of a snapshot, builds new files.
inline constexpr const char* staging_directory_name = "workshop.tmp";
inline constexpr std::string_view journal_suffix = ".journal";
inline constexpr std::string_view damaged_suffix = ".damaged";

/// What a file would be, judging by its name alone.
enum class Role : std::uint8_t {
  foreign,
  store,
  key,      // A stream or a list.
  strings,  // The root of the strings.
  table,    // A table of strings.
  subscribers,
  inbox,
  journal,
  doorbell,
  socket,     // A gateway's, which stays if the gateway is killed.
  pending,    // A file that is being made, under a temporary name.
  tombstone,  // A deleted log that is about to be unlinked.
  kept,       // A further name of a log, for a snapshot that has yet to copy it.
  intent,     // A further name of a stream, while a peer makes one of its companions.
  damaged,    // Set aside by a repair.
};

Role role_of(std::string_view name);

/// Whether the next process to list the store removes such a file once nobody needs it.
constexpr bool is_temporary(Role role) noexcept {
  return role == Role::pending || role == Role::tombstone || role == Role::kept ||
         role == Role::intent;
}

/// Sixteen digits, in lower case.
std::string hexadecimal(std::uint64_t word);

/// Percent-encodes the log's name, and shortens a long one with a hash; the header holds the true
/// name. A stream and a list of one name get the same file name. Throws Errc::too_large.
std::string log_file_name(FileKind kind, std::string_view name);

/// The name of an event loop's FIFO. It allocates nothing, since an add may need it.
std::array<char, 24> doorbell_file_name(std::uint32_t doorbell) noexcept;

/// A fresh temporary name that holds its maker's peer ID.
std::string pending_file_name(PeerId maker);
std::string kept_file_name(PeerId saver, std::uint64_t file_identity);
std::string intent_file_name(PeerId maker);
/// The peer ID in a pending or kept name, or in an intent's.
PeerId peer_in_name(const std::string& name);

/// For a table of strings, from the file identity of its root.
std::string table_file_name(std::uint64_t root, std::uint32_t id);

std::string tombstone_file_name(std::uint64_t number);

}  // namespace shmq::format
