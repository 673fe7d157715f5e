#include "format/file_names.hpp"

#include <algorithm>
#include <boost/algorithm/hex.hpp>
#include <boost/uuid/name_generator_sha1.hpp>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "os/failure.hpp"
#include "os/random.hpp"

namespace shmq::format {
namespace {

constexpr std::string_view key_suffix = ".stream";
constexpr std::string_view inbox_suffix = ".inbox";
constexpr std::string_view pending_suffix = ".new";
constexpr std::string_view kept_suffix = ".kept";
constexpr std::string_view intent_suffix = ".intent";
constexpr std::string_view tombstone_suffix = ".deleted";
constexpr std::string_view table_prefix = "strings-";
constexpr const char* doorbell_prefix = "doorbell-";
constexpr std::size_t word_digits = 16;

bool is_plain(char byte) {
  return (byte >= 'a' && byte <= 'z') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= '0' && byte <= '9') || byte == '_' || byte == '-' || byte == ':' || byte == '.';
}

bool is_number(std::string_view text, std::string_view digits = "0123456789") {
  return !text.empty() && text.find_first_not_of(digits) == std::string_view::npos;
}

// A peer's ID and a random number.
std::string fresh_stem(PeerId maker) { return hexadecimal(maker) + hexadecimal(os::random_word()); }

bool is_fresh_stem(std::string_view stem) {
  return stem.size() == 2 * word_digits && is_number(stem, "0123456789abcdef");
}

}  // namespace

std::string hexadecimal(std::uint64_t word) {
  std::array<char, word_digits + 1> digits{};
  static_cast<void>(std::snprintf(digits.data(), digits.size(), "%016" PRIx64, word));
  return {digits.data(), word_digits};
}

Role role_of(std::string_view name) {
  const std::size_t dot = std::min(name.rfind('.'), name.size());
  const std::string_view stem = name.substr(0, dot);
  const std::string_view suffix = name.substr(dot);
  if (suffix == key_suffix) return Role::key;
  if (suffix == inbox_suffix) return Role::inbox;
  if (suffix == journal_suffix) return Role::journal;
  if (suffix == damaged_suffix && role_of(stem) != Role::foreign) return Role::damaged;
  if (suffix == tombstone_suffix && is_number(stem)) return Role::tombstone;
  if (suffix == kept_suffix && is_number(stem, "0123456789abcdef-")) return Role::kept;
  if (suffix == intent_suffix && is_fresh_stem(stem)) return Role::intent;
  if (name == old_pending_strings_name || (suffix == pending_suffix && is_fresh_stem(stem)))
    return Role::pending;
  const std::string_view doorbell = doorbell_prefix;
  if (name.starts_with(doorbell) && is_number(name.substr(doorbell.size()))) return Role::doorbell;
  if (name.starts_with(table_prefix) && name.size() > table_prefix.size() + word_digits &&
      is_number(name.substr(table_prefix.size()), "0123456789abcdef-")) {
    return Role::table;
  }
  if (name == "gateway.sock") return Role::socket;
  if (name == store_file_name) return Role::store;
  if (name == strings_file_name) return Role::strings;
  return name == subscribers_file_name ? Role::subscribers : Role::foreign;
}

std::string log_file_name(FileKind kind, std::string_view name) {
  if (name.size() > limits::stream_name_bytes)
    os::fail_too_long("a key's name", name.size(), limits::stream_name_bytes);
  std::string encoded;
  for (const char& byte : name) {
    const bool misleads = encoded.empty() && (byte == '.' || byte == '-');
    if (is_plain(byte) && !misleads) {
      encoded += byte;
    } else {
      boost::algorithm::hex(&byte, &byte + 1, std::back_inserter(encoded += '%'));
    }
  }
  constexpr std::size_t longest = 200;
  if (encoded.empty() || encoded.size() > longest) {
    const auto hash =
        boost::uuids::name_generator_sha1(boost::uuids::uuid{})(name.data(), name.size());
    encoded.resize(std::min(encoded.size(), longest));
    boost::algorithm::hex(hash.begin(), hash.end(), std::back_inserter(encoded += '='));
  }
  return encoded += is_key(kind) ? key_suffix : inbox_suffix;
}

std::array<char, 24> doorbell_file_name(std::uint32_t doorbell) noexcept {
  std::array<char, 24> name{};
  static_cast<void>(std::snprintf(name.data(), name.size(), "%s%u", doorbell_prefix, doorbell));
  return name;
}

std::string pending_file_name(PeerId maker) { return fresh_stem(maker).append(pending_suffix); }

std::string intent_file_name(PeerId maker) { return fresh_stem(maker).append(intent_suffix); }

std::string kept_file_name(PeerId saver, std::uint64_t file_identity) {
  return (hexadecimal(saver) + '-' + hexadecimal(file_identity)).append(kept_suffix);
}

PeerId peer_in_name(const std::string& name) {
  return std::strtoull(name.substr(0, word_digits).c_str(), nullptr, 16);
}

std::string table_file_name(std::uint64_t root, std::uint32_t id) {
  return std::string(table_prefix) + hexadecimal(root) + '-' + std::to_string(id);
}

std::string tombstone_file_name(std::uint64_t number) {
  return std::to_string(number).append(tombstone_suffix);
}

}  // namespace shmq::format
