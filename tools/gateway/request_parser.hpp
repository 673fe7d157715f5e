// Splits a client's bytes into requests: arrays of bulk strings, or inline commands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shmq::gateway {

/// It looks at each byte once however the input is cut up, refuses a request as soon as it is known
/// to be too large, and takes memory only for words that have come.
class RequestParser {
 public:
  static constexpr std::size_t max_words = std::size_t{1} << 20;
  static constexpr std::size_t max_inline_bytes = std::size_t{64} << 10;

  enum class Outcome : std::uint8_t { incomplete, request, malformed, http };

  /// `input` begins where the last request ended. After `incomplete`, call again with the same
  /// bytes and more, wherever they then lie. After `malformed` or `http` there is no next request.
  Outcome parse(std::string_view input, std::size_t max_bytes);

  /// After `request`, and valid until the next parse(). An empty request has none.
  [[nodiscard]] std::span<const std::string_view> words() const noexcept { return words_; }
  /// After `request`: how much of the input it took.
  [[nodiscard]] std::size_t length() const noexcept { return length_; }
  /// After `malformed`: one line, in Redis's words where it has any.
  [[nodiscard]] const std::string& complaint() const noexcept { return complaint_; }

  [[nodiscard]] std::size_t memory() const noexcept {
    return (extents_.capacity() + words_.capacity()) * sizeof(Extent);
  }

 private:
  struct Extent {
    std::size_t offset;
    std::size_t size;
  };

  Outcome parse_array(std::string_view input, std::size_t max_bytes);
  Outcome parse_inline(std::string_view input, std::size_t max_bytes);
  Outcome finish(std::size_t length) noexcept;
  Outcome refuse(std::string complaint);

  std::size_t parsed_ = 0;    // Of the request under way.
  std::size_t expected_ = 0;  // Its words.
  std::vector<Extent> extents_;
  std::vector<std::string> inline_words_;
  std::vector<std::string_view> words_;
  std::size_t length_ = 0;
  std::string complaint_;
};

}  // namespace shmq::gateway
