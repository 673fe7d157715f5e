// What goes into a stream (Message) and what comes out (Entry, Batch).
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include <shmq/export.hpp>
#include <shmq/id.hpp>

namespace shmq {

namespace detail {
class BatchBuffer;
}

/// A name and a value, both arbitrary bytes.
struct Field {
  std::string_view name;
  std::string_view value;

  friend bool operator==(const Field&, const Field&) = default;
};

/// The field name under which a raw payload appears to those who read fields.
inline constexpr std::string_view payload_field = "payload";

/// A type whose bytes mean the same in another process, provided that it holds no pointer.
template <class T>
concept Plain = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T>;

/// Every payload starts at a multiple of this many bytes. Stream::reserve() can ask for more.
inline constexpr std::size_t payload_alignment = 8;

/// A raw payload that needs more than `payload_alignment`. It takes an add of its own, without a
/// token, so it is not a Message.
struct AlignedPayload {
  std::span<const std::byte> bytes;
  std::size_t align = payload_alignment;
};

/// The content of an entry to add: fields, or one raw payload. It only views the caller's bytes.
/// Threads may share it, and nothing here blocks or throws.
class Message {
 public:
  /// From one or more fields in contiguous memory. They keep their order, and names may repeat.
  template <class Fields>
  requires std::convertible_to<const Fields&, std::span<const Field>>
  // NOLINTNEXTLINE(google-explicit-constructor): a view, as std::span is.
  Message(const Fields& fields)
  noexcept : fields_(fields) {}

  static Message raw(std::span<const std::byte> payload) noexcept { return {payload, true}; }
  static Message raw(std::string_view payload) noexcept {
    return raw(std::as_bytes(std::span(payload.data(), payload.size())));
  }

  /// The bytes of `value` as a raw payload, which Entry::as() gives back. For a type that is
  /// aligned to more than `payload_alignment`, the result is an AlignedPayload.
  template <Plain T>
  static auto of(const T& value) noexcept {
    const std::span<const std::byte> bytes(reinterpret_cast<const std::byte*>(&value), sizeof(T));
    if constexpr (alignof(T) > payload_alignment) {
      return AlignedPayload{bytes, alignof(T)};
    } else {
      return raw(bytes);
    }
  }

  [[nodiscard]] bool is_raw() const noexcept { return raw_; }
  [[nodiscard]] std::span<const Field> fields() const noexcept { return fields_; }
  [[nodiscard]] std::span<const std::byte> payload() const noexcept { return payload_; }

 private:
  Message(std::span<const std::byte> payload, bool raw) noexcept : payload_(payload), raw_(raw) {}

  std::span<const Field> fields_;
  std::span<const std::byte> payload_;
  bool raw_ = false;
};

/// A view of one entry in shared memory, valid as long as the Batch it came from. Iterating over it
/// gives its fields in order; a raw entry has the one field `payload_field`.
///
/// Threads may share it, and nothing here blocks. Reading damaged fields throws Errc::corrupt.
class SHMQ_API Entry {
 public:
  enum class Kind : std::uint8_t { fields, raw, trimmed };

  class Iterator {
   public:
    using value_type = Field;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    const Field& operator*() const noexcept { return field_; }
    const Field* operator->() const noexcept { return &field_; }
    Iterator& operator++();
    Iterator operator++(int) {
      Iterator before = *this;
      ++*this;
      return before;
    }
    bool operator==(const Iterator& other) const noexcept { return end_of() == other.end_of(); }

   private:
    friend class Entry;
    [[nodiscard]] const char* end_of() const noexcept { return done_ ? nullptr : rest_.data(); }

    Field field_;
    std::string_view rest_;
    bool done_ = true;
  };

  Entry() = default;
  Entry(Id id, Kind kind, std::span<const std::byte> body, std::uint32_t deliveries,
        std::uint32_t alignment_class = 0) noexcept
      : id_(id),
        body_(body.data()),
        size_(static_cast<std::uint32_t>(body.size())),
        details_(alignment_class << 26 | deliveries << 2 | static_cast<std::uint8_t>(kind)) {}

  /// Delivery counts stop rising here.
  static constexpr std::uint32_t max_deliveries = (1U << 20) - 1;

  [[nodiscard]] Id id() const noexcept { return id_; }
  [[nodiscard]] bool is_raw() const noexcept { return kind() == Kind::raw; }
  /// Whether this is a pending entry that has since been trimmed or removed. It has no fields.
  [[nodiscard]] bool is_trimmed() const noexcept { return kind() == Kind::trimmed; }
  /// How often the group has delivered it, this time included. Zero outside a group.
  [[nodiscard]] std::uint32_t deliveries() const noexcept { return details_ >> 2 & max_deliveries; }
  /// The alignment that its payload was reserved with, rounded up to 8, 64, 512 or 4096. Pass it to
  /// Stream::reserve() to forward the entry.
  [[nodiscard]] std::size_t alignment() const noexcept {
    return payload_alignment << 3 * alignment_class();
  }

  /// The raw payload, or for an entry of fields, `(*this)[payload_field]`. It is aligned to
  /// `payload_alignment` or as it was reserved, unless further fields follow it.
  [[nodiscard]] std::span<const std::byte> payload() const {
    if (is_raw()) return {body_, size_};
    const std::string_view value = (*this)[payload_field];
    return std::as_bytes(std::span(value.data(), value.size()));
  }

  /// The payload as a `T`, with no copy. Throws Errc::wrong_type unless it has the size and the
  /// alignment of one.
  template <Plain T>
  [[nodiscard]] const T& as() const {
    const std::span<const std::byte> bytes = payload();
    if (bytes.size() != sizeof(T) ||
        reinterpret_cast<std::uintptr_t>(bytes.data()) % alignof(T) != 0) [[unlikely]] {
      fail_as(sizeof(T), alignof(T));
    }
    return *reinterpret_cast<const T*>(bytes.data());
  }

  /// The value of the first field with this name. Throws Errc::no_such_field.
  std::string_view operator[](std::string_view name) const;
  [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;

  [[nodiscard]] Iterator begin() const;
  [[nodiscard]] static Iterator end() noexcept { return {}; }

  /// With these three, the constructor makes an Entry that views a copy.
  [[nodiscard]] Kind kind() const noexcept { return static_cast<Kind>(details_ & 3); }
  [[nodiscard]] std::uint32_t alignment_class() const noexcept { return details_ >> 26; }
  [[nodiscard]] std::span<const std::byte> encoded() const noexcept { return {body_, size_}; }

 private:
  friend class Publications;
  [[noreturn]] void fail_as(std::size_t size, std::size_t align) const;

  Id id_;
  const std::byte* body_ = nullptr;
  std::uint32_t size_ = 0;
  std::uint32_t details_ = 0;  // From the top: the alignment class, deliveries, and the Kind.
};

/// The entries that one read returned. While it lives their memory is not reused, whatever is
/// trimmed or overwritten meanwhile, and writers use spare memory instead; so do not hoard batches.
/// Threads may share it, or move it to another. Nothing here blocks or throws.
class SHMQ_API Batch {
 public:
  Batch() = default;
  Batch(Batch&& other) noexcept { swap(other); }
  Batch& operator=(Batch&& other) noexcept {
    Batch(std::move(other)).swap(*this);
    return *this;
  }
  Batch(const Batch&) = delete;
  Batch& operator=(const Batch&) = delete;
  ~Batch() {
    if (buffer_ != nullptr) give_back();
  }

  [[nodiscard]] std::size_t size() const noexcept { return entries_.size(); }
  [[nodiscard]] bool empty() const noexcept { return entries_.empty(); }

  [[nodiscard]] const Entry* begin() const& noexcept { return entries_.data(); }
  [[nodiscard]] const Entry* end() const& noexcept { return entries_.data() + entries_.size(); }
  const Entry& operator[](std::size_t index) const& noexcept { return entries_[index]; }
  [[nodiscard]] const Entry& front() const& noexcept { return entries_.front(); }
  [[nodiscard]] const Entry& back() const& noexcept { return entries_.back(); }

  /// A view into a temporary batch would outlive its memory, so give the batch a name first. A
  /// range-for over a temporary is fine, because the loop keeps it alive.
  void begin() const&& = delete;
  void end() const&& = delete;
  void operator[](std::size_t) const&& = delete;
  void front() const&& = delete;
  void back() const&& = delete;

  /// How many entries this read passed over because they were overwritten, trimmed or removed
  /// first. An empty batch can have missed some. In a group, each is reported to one consumer.
  [[nodiscard]] std::uint64_t missed() const noexcept { return missed_; }

  /// Maps `bytes`, which belong to one of the entries, a second time as copy-on-write memory, for
  /// code that cannot be kept from writing to them. A write changes only that mapping. Use it only
  /// while the batch lives. Null if it cannot be mapped, as may be once the stream has gone.
  [[nodiscard]] std::shared_ptr<std::byte> map_private(
      std::span<const std::byte> bytes) const noexcept;

 private:
  friend class detail::BatchBuffer;

  void give_back() noexcept;
  void swap(Batch& other) noexcept {
    std::swap(buffer_, other.buffer_);
    std::swap(entries_, other.entries_);
    std::swap(missed_, other.missed_);
  }

  detail::BatchBuffer* buffer_ = nullptr;
  std::span<const Entry> entries_;
  std::uint64_t missed_ = 0;
};

}  // namespace shmq
