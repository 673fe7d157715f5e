#include "peers/pending_file.hpp"

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "os/failure.hpp"
#include "os/random.hpp"
#include "peers/peer.hpp"

namespace shmq::peers {
namespace {

// A name is the maker's ID and a random number, in 16 hexadecimal digits each, and then this.
constexpr std::string_view pending_suffix = ".new";
constexpr std::size_t word_digits = 16;

std::string pending_name(PeerId maker) {
  std::array<char, 2 * word_digits + 1> digits{};
  static_cast<void>(std::snprintf(digits.data(), digits.size(), "%016" PRIx64 "%016" PRIx64, maker,
                                  os::random_word()));
  return std::string(digits.data(), 2 * word_digits).append(pending_suffix);
}

}  // namespace

// The count only decides whether the directory is listed, so every access to it is relaxed.
PendingFile::PendingFile(Peer& peer)
    : directory_(peer.directory()),
      name_(pending_name(peer.id())),
      count_(&peer.shared().pending_files) {
  count_->fetch_add(1, format::relaxed);
}

PendingFile::PendingFile(const os::Directory& directory)
    : directory_(directory), name_(pending_name(format::dead_peer)) {}

PendingFile::~PendingFile() {
  os::best_effort([this] {
    if (!is_published_) directory_.unlink(name_);
    if (count_ != nullptr) count_->fetch_add(UINT64_MAX, format::relaxed);
  });
}

bool PendingFile::publish(const std::string& final_name) {
  is_published_ = directory_.rename_if_free(name_, final_name);
  return is_published_;
}

bool is_pending_name(std::string_view file_name) {
  return file_name.size() == 2 * word_digits + pending_suffix.size() &&
         file_name.ends_with(pending_suffix) &&
         std::strspn(std::string(file_name).c_str(), "0123456789abcdef") == 2 * word_digits;
}

bool remove_if_abandoned(const Peer& peer, const std::string& file_name) {
  const PeerId maker = std::strtoull(file_name.substr(0, word_digits).c_str(), nullptr, 16);
  if (peer.is_alive(maker)) return false;
  peer.directory().unlink(file_name);
  return true;
}

// A living maker that has counted itself and has no file yet is written off with the dead. Its
// subtraction then leaves the count below zero, and the next opener corrects that.
void remove_abandoned_files(const Peer& peer) {
  auto& count = peer.shared().pending_files;
  const std::uint64_t seen = count.load(format::relaxed);
  if (seen == 0) return;
  bool none_left = true;
  for (const std::string& name : peer.directory().names()) {
    if (is_pending_name(name) && !remove_if_abandoned(peer, name)) none_left = false;
  }
  if (none_left) count.replace(seen, 0, format::relaxed);
}

}  // namespace shmq::peers
