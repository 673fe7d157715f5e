// Copying a store to a file and back. docs/disks.md says what a snapshot keeps.
//
// The functions here take a store's name as Store::open() does, are thread-safe, and block on the
// file's I/O. Besides the errors that they name, they throw as Store::open() does, or the errno of
// that I/O.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include <shmq/error.hpp>
#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

struct SnapshotProgress {
  enum class Phase : std::uint8_t { saving, checking, loading };

  Phase phase = Phase::saving;
  /// Bytes of the file, or while saving an estimate in bytes of the store. Never above `total`.
  std::uint64_t done = 0;
  std::uint64_t total = 0;
};

struct SnapshotOptions {
  /// Lets a save overwrite its file, and a load overwrite keys. Otherwise both throw
  /// std::errc::file_exists.
  bool replace = false;
  /// For opening the store.
  StoreOptions store{};
  /// Called on the caller's thread, for about every 256 KiB of the file. What it throws ends the
  /// call. A save that has to start again reports from zero again.
  std::function<void(const SnapshotProgress&)> progress{};
};

/// What a snapshot holds.
struct SnapshotSummary {
  Time saved_at{};  ///< When the save took its cut.
  std::uint64_t bytes = 0;
  std::uint64_t streams = 0;
  std::uint64_t lists = 0;
  std::uint64_t strings = 0;
  std::uint64_t entries = 0;   ///< In all the streams.
  std::uint64_t elements = 0;  ///< In all the lists.
  std::uint64_t expired = 0;   ///< Keys that a load left out, since their deadlines had passed.
};

/// Copies every key of a store that others may be using, and makes none of them wait. All keys are
/// copied as of one cut, so nothing that is moved or renamed meanwhile is lost. The file appears
/// whole and synced, or not at all. Waits for another save of the same store to end. Throws if
/// there is no such store or a key is damaged, and Errc::no_space if writers keep needing the
/// memory that the cut holds.
SHMQ_API SnapshotSummary save_snapshot(std::string_view store, const std::filesystem::path& file,
                                       const SnapshotOptions& options = {});

/// Reads the whole file. Throws Errc::foreign_file, version_mismatch or corrupt.
SHMQ_API SnapshotSummary check_snapshot(const std::filesystem::path& file,
                                        const SnapshotOptions& options = {});

/// Adds a snapshot's keys to a store, which is created if absent and may be in use. It changes
/// nothing unless the file passes check_snapshot() and no key is in the way. Each key appears
/// whole; a load that fails or dies later may leave some of them. Throws Errc::no_space, or
/// Errc::in_use during another load.
SHMQ_API SnapshotSummary load_snapshot(std::string_view store, const std::filesystem::path& file,
                                       const SnapshotOptions& options = {});

}  // namespace shmq
