#include "snapshot/file.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "format/hash.hpp"
#include "os/failure.hpp"
#include "snapshot/coding.hpp"

namespace shmq::snapshot {
namespace {

constexpr const char* cut_short = "it is cut short";

template <class Word>
Word word_at(const char* bytes) {
  Word word = 0;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

template <class Word>
void append_word(std::string& out, Word word) {
  out.append(reinterpret_cast<const char*>(&word), sizeof word);
}

}  // namespace

Writer::Writer(os::NewFile& file, std::function<void()> after_block)
    : file_(file), after_block_(std::move(after_block)), block_(sizeof(std::uint32_t), '\0') {
  std::string header(magic);
  append_word(header, version);
  file_.write_at(0, header);
  offset_ = header.size();
  checksum_ = format::hash(header);
}

void Writer::put(const Record& record) {
  if (block_.size() >= usual_block_bytes) {
    end_block();
    after_block_();
  }
  grammar_.accept(record);
  put_record(block_, record);
}

SnapshotSummary Writer::finish() {
  put(Closing{grammar_.keys()});
  end_block();
  file_.commit(offset_);
  SnapshotSummary summary = grammar_.summary();
  summary.bytes = offset_;
  return summary;
}

void Writer::end_block() {
  const auto size = static_cast<std::uint32_t>(block_.size() - sizeof(std::uint32_t));
  std::memcpy(block_.data(), &size, sizeof size);
  checksum_ = format::hash(block_, checksum_);
  append_word(block_, checksum_);
  file_.write_at(offset_, block_);
  offset_ += block_.size();
  block_.resize(sizeof size);
}

RecordReader::RecordReader(const os::File& file, const SnapshotOptions& options,
                           SnapshotProgress::Phase phase)
    : file_(file), options_(options), phase_(phase), size_(file.status().size) {
  std::array<char, magic.size() + sizeof version> bytes{};
  const Bytes header(bytes.data(), file.read_start(std::as_writable_bytes(std::span(bytes))));
  if (!header.starts_with(magic)) {
    os::fail(Errc::foreign_file,
             os::quote(file.path()) +
                 (header.empty() ? " is empty" : " is not a snapshot; if compressed, unpack it"));
  }
  if (header.size() < bytes.size() || size_ < bytes.size()) fail_damaged(cut_short);
  if (const auto found = word_at<std::uint32_t>(&bytes[magic.size()]);
      found == 0 || found > version) {
    os::fail(Errc::version_mismatch, os::quote(file.path()) + " is a snapshot of version " +
                                         std::to_string(found) +
                                         ", and this shmq reads versions 1 to " +
                                         std::to_string(version) + "; use a newer shmq");
  }
  offset_ = header.size();
  checksum_ = format::hash(header);
}

std::optional<Record> RecordReader::next() {
  if (grammar_.is_closed()) return std::nullopt;
  try {
    if (rest_.empty()) read_block();
    const Record record = take_record(rest_);
    grammar_.accept(record);
    if (phase_ == SnapshotProgress::Phase::checking) check_string_names(record);
    require(!grammar_.is_closed() || (rest_.empty() && offset_ == size_),
            "something follows its end");
    return record;
  } catch (const Malformed& malformed) {
    fail_damaged(malformed.fault);
  }
}

SnapshotSummary RecordReader::summary() const {
  SnapshotSummary summary = grammar_.summary();
  summary.bytes = size_;
  return summary;
}

// Finds two strings of one name, in bounded memory. Strings come in no order that a reader could
// rely on, so each is compared only with the others of its run. A load has checked the file before.
void RecordReader::check_string_names(const Record& record) {
  constexpr std::size_t longest_run = std::size_t{1} << 20;
  if (const auto* string = std::get_if<StringKey>(&record)) {
    const format::Digest digest = format::digest(string->name);
    name_digests_.emplace_back(digest.low, digest.high);
  }
  if (name_digests_.size() < longest_run && !std::holds_alternative<Closing>(record)) return;
  std::ranges::sort(name_digests_);
  require(std::ranges::adjacent_find(name_digests_) == name_digests_.end(),
          "two keys have one name");
  name_digests_.clear();
}

void RecordReader::read_block() {
  block_offset_ = offset_;
  std::array<char, sizeof(std::uint32_t)> front{};
  read(offset_, front);
  const auto size = word_at<std::uint32_t>(front.data());
  require(size != 0 && size <= max_block_bytes, "a block has an impossible size");
  const std::size_t covered = front.size() + size;
  require(offset_ + covered + sizeof checksum_ <= size_, cut_short);
  block_.resize(covered + sizeof checksum_);
  read(offset_, block_);
  checksum_ = format::hash(Bytes(block_.data(), covered), checksum_);
  require(checksum_ == word_at<std::uint64_t>(&block_[covered]), "a checksum is wrong");
  rest_ = Bytes(&block_[front.size()], size);
  offset_ += block_.size();
  if (options_.progress) options_.progress({phase_, offset_, size_});
}

void RecordReader::read(std::uint64_t offset, std::span<char> into) const {
  while (!into.empty()) {
    const std::size_t size = file_.read_at(offset, std::as_writable_bytes(into));
    require(size != 0, cut_short);
    offset += size;
    into = into.subspan(size);
  }
}

void RecordReader::fail_damaged(const char* fault) const {
  os::fail(Errc::corrupt, "the snapshot " + os::quote(file_.path()) + " is damaged from byte " +
                              std::to_string(block_offset_) + " on: " + fault +
                              "; use another copy");
}

}  // namespace shmq::snapshot
