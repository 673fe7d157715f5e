#include "snapshot/writer.hpp"

#include <cstring>

#include "format/hash.hpp"
#include "snapshot/coding.hpp"

namespace shmq::snapshot {
namespace {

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

}  // namespace shmq::snapshot
