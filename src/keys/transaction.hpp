// Changing any number of records in one step.
//
// A writer reads the records that it is about to change, reserves bytes of the table, and writes
// the new ones there. It then follows the chain from where it began. If no commit since has touched
// one of its names, it swaps the last link to its own commit. Dying before that CAS wastes the
// bytes until the next compaction. Dying after it leaves a commit that the next writer applies.
//
// Every live record has pages set aside for its removal, so deleting and expiring need no memory.
// Bytes that lose a race can be given back only if nobody has reserved any since. So a reaper's
// batch, which rivals may well try too, must leave those pages alone.
#pragma once

#include "keys/compaction.hpp"

#include <boost/container/small_vector.hpp>

namespace shmq::keys {

class Transaction : boost::noncopyable {
 public:
  /// A reaper's batch spends no page that is set aside, and leaves compaction to its caller.
  enum class Purpose : bool { change, reaping };

  /// `root` is null if the store has none, and then nothing can be committed.
  explicit Transaction(Root* root, Purpose purpose = Purpose::change);
  /// Takes the steps of compaction that the commit has earned.
  ~Transaction();

  /// Reads a record, expired or not, on which the commit then depends. It is good until the next
  /// attempt. Read each name once.
  Record read(RecordKind kind, std::string_view name);
  /// put() and remove() change the `nth` name that was read. The views must last until the commit.
  void put(std::string_view value, DeadlineMs deadline, std::size_t nth = 0) noexcept;
  void remove(std::size_t nth = 0) noexcept;
  /// Says that the put() of a string rests only on its having a value, so others may change that.
  void overwrite(std::size_t nth) noexcept;

  /// Whether no commit has changed a string that was read. A commit() of no change does not check.
  [[nodiscard]] bool are_reads_current();

  [[nodiscard]] const Pin& pin() const noexcept { return *pin_; }
  [[nodiscard]] std::size_t reads() const noexcept { return changes_.size(); }

  /// What a commit relies on outside the table.
  class Guard {
   public:
    /// Called once the commit has its memory, and again after any fence(). False gives up.
    virtual bool holds(bool after_fence) = 0;

   protected:
    ~Guard() = default;
  };
  /// False if the caller must read and decide again.
  [[nodiscard]] bool commit(Guard* guard = nullptr);

 private:
  struct Change {
    Change(RecordKind kind, std::string_view of) noexcept
        : name(of),
          word(Record::Kind::put(static_cast<std::uint8_t>(kind)) |
               Record::NameSize::put(of.size())) {}

    std::string_view name;
    std::uint64_t word;  // Of the record to write.
    std::uint64_t hash = 0;
    std::uint64_t old_bytes = 0;  // Zero if the name has no record.
    const char* value = nullptr;
    DeadlineMs deadline = 0;
    bool needs_bucket = true;
    bool is_written = false;
    bool overwrites = false;
  };
  struct Effect;

  void begin();
  void ask_for_patience(std::uint64_t bytes) noexcept;
  [[nodiscard]] Effect measure() const noexcept;
  [[nodiscard]] bool try_commit(const Effect& effect, Guard* guard);
  [[nodiscard]] std::uint64_t reserve(const Effect& effect) const;
  [[nodiscard]] std::uint64_t write(std::uint64_t offset, std::uint64_t end) const noexcept;
  [[nodiscard]] std::optional<ChainEnd> follow(std::uint64_t from, Effect& effect);
  [[nodiscard]] bool link(std::uint64_t offset, Effect effect, Guard* guard);

  Root* root_;
  Purpose purpose_;
  std::optional<Pin> pin_;
  std::uint64_t base_ = 0;  // The reads have seen every commit up to this one.
  std::uint64_t fences_ = 0;
  boost::container::small_vector<Change, 2> changes_;
  std::uint64_t patience_ = 0;
  std::uint64_t steps_ = 0;
};

/// Commits one record, whatever its name had.
void put_record(Root& root, const format::KeyContent& record);

/// SYNC(admission): after this, every transaction that is under way has committed or will ask its
/// Guard again. So it sees what the caller has done to the directory, or the caller sees its
/// commit.
void fence(Root& root);

}  // namespace shmq::keys
