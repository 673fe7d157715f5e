#include "snapshot/spill.hpp"

#include "os/failure.hpp"

namespace shmq::snapshot {
namespace {

constexpr std::size_t rows_in_memory = 1U << 15;
constexpr std::uint64_t rows_per_read = 1U << 10;

}  // namespace

void Spill::add(const Row& row) {
  if (newest_.size() == rows_in_memory) {
    if (!file_) file_.emplace(snapshot_, os::NewFile::IfTaken::replace);
    file_->write_at(written_ * sizeof(Row),
                    {reinterpret_cast<const char*>(newest_.data()), rows_in_memory * sizeof(Row)});
    written_ += rows_in_memory;
    newest_.clear();
  }
  newest_.push_back(row);
}

void Spill::read(Run run, std::vector<Row>& rows) const {
  const std::uint64_t count = std::min(run.to - run.from, rows_per_read);
  if (run.from >= written_) {
    const auto wanted = std::span(newest_).subspan(run.from - written_, count);
    return rows.assign(wanted.begin(), wanted.end());
  }
  rows.resize(std::min(count, written_ - run.from));
  const auto bytes = std::as_writable_bytes(std::span(rows));
  if (file_->file().read_at(run.from * sizeof(Row), bytes) != bytes.size()) {
    os::fail(Errc::corrupt,
             "a temporary file beside " + os::quote(snapshot_.native()) + " was cut short");
  }
}

std::optional<format::Pair> Spill::Reader::find(Position position) {
  for (;; ++next_) {
    if (next_ == rows_.size()) {
      if (unread_.from == unread_.to) return std::nullopt;
      spill_->read(unread_, rows_);
      unread_.from += rows_.size();
      next_ = 0;
    }
    if (rows_[next_].position == position) return rows_[next_].value;
    if (rows_[next_].position > position) return std::nullopt;
  }
}

}  // namespace shmq::snapshot
