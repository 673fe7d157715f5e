// Looks into a store's files for what the public interface does not show: half-finished steps, and
// whatever a dead peer has left behind.
#pragma once

#include "format/group.hpp"
#include "format/segment.hpp"
#include "support/support.hpp"

namespace shmq::test {

/// The files behind one stream, whose name is plain text. Nobody else may be running meanwhile.
class Audit {
 public:
  Audit(Store store, Stream stream);

  // These only look, where a call of the library would help the step along.
  [[nodiscard]] bool has_unfinished_seal() const;
  [[nodiscard]] bool has_unfinished_fence() const;
  [[nodiscard]] bool has_unfinished_admission() const;
  [[nodiscard]] std::size_t claimed_slots() const;
  [[nodiscard]] std::size_t taken_seats() const;
  [[nodiscard]] std::size_t taken_doorbells() const;
  [[nodiscard]] format::Sequence tail_sequence() const;
  [[nodiscard]] std::uint32_t slot_limit() const;
  [[nodiscard]] std::uint64_t file_size() const;

  /// For when the ring has been lapped since the last death, and the living hold nothing. Seats,
  /// doorbells and consumer entries come back only when their table runs out, so this uses up any
  /// table with one still taken, and requires that the table did not have to grow.
  void require_no_leaks() const;

  /// Frees every page that the stream's tables account for, and requires that none is left. This
  /// ruins the stream.
  void require_no_stray_pages() const;

 private:
  class MappedFile {
   public:
    explicit MappedFile(const std::filesystem::path& path);
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;
    ~MappedFile();

    template <class T>
    [[nodiscard]] const T& at(std::uint64_t offset) const {
      return *reinterpret_cast<const T*>(data_ + offset);
    }
    [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

   private:
    int descriptor_;
    std::byte* data_;
  };

  [[nodiscard]] const format::StreamFront& front() const;
  [[nodiscard]] std::span<const format::Slot> slots() const;
  [[nodiscard]] std::vector<const format::GroupBlock*> groups() const;
  void require_seats_return() const;
  void require_doorbells_return() const;
  void require_consumer_entries_return(const format::GroupBlock& block) const;

  Store store_;
  Stream stream_;
  MappedFile store_file_;
  MappedFile stream_file_;
};

/// Takes every doorbell that the store has now, and calls `then` while it has them.
void with_all_doorbells(const std::filesystem::path& store, const std::function<void()>& then);

/// The names in a directory, ordered.
std::vector<std::string> files_in(const std::filesystem::path& directory);

}  // namespace shmq::test
