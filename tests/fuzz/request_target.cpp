// Feeds the gateway's parser an input whole, and again in pieces that move in memory. Both must
// give the same requests and the same end, within the limits, and each request must survive
// re-encoding.
#include <array>
#include <vector>

#include "fuzz/target.hpp"
#include "gateway/request_parser.hpp"

namespace shmq::fuzz {
namespace {

using gateway::RequestParser;
using Outcome = RequestParser::Outcome;
using Request = std::vector<std::string>;

constexpr std::size_t max_bytes = 300;

struct Reading {
  std::vector<Request> requests;
  Outcome end = Outcome::incomplete;
  std::string complaint;

  bool operator==(const Reading&) const = default;
};

Reading read_in_pieces(std::string_view input, std::size_t piece, std::size_t limit) {
  RequestParser parser;
  Reading reading;
  std::size_t come = 0;
  while (come < input.size()) {
    come += std::min(piece, input.size() - come);
    do {
      // Exactly as long as what has come, so that AddressSanitizer sees a read past its end.
      const std::vector<char> copy(input.begin(), input.begin() + come);
      reading.end = parser.parse({copy.data(), come}, limit);
      if (reading.end != Outcome::request) break;
      require(parser.length() > 0 && parser.length() <= std::min(come, limit), "a request fits");
      reading.requests.emplace_back(parser.words().begin(), parser.words().end());
      input.remove_prefix(parser.length());
      come -= parser.length();
    } while (true);
    if (reading.end != Outcome::incomplete) break;
    constexpr std::size_t longest_header = 24;
    require(come <= limit + longest_header, "it never waits for more than the limit");
    require(parser.memory() <= 64 * limit, "its memory is bounded by the limit");
  }
  reading.complaint = parser.complaint();
  return reading;
}

std::string encode(const Request& request) {
  std::string bytes = '*' + std::to_string(request.size()) + "\r\n";
  for (const std::string& word : request) {
    bytes += '$' + std::to_string(word.size()) + "\r\n" + word + "\r\n";
  }
  return bytes;
}

void check(std::string_view input) {
  const Reading whole = read_in_pieces(input, SIZE_MAX, max_bytes);
  for (const std::size_t piece : {1U, 7U}) {
    require(read_in_pieces(input, piece, max_bytes) == whole, "the cuts make no difference");
  }
  require(whole.complaint.find_first_of("\r\n") == std::string::npos, "a complaint is one line");
  require(whole.complaint.empty() == (whole.end != Outcome::malformed), "a refusal has a reason");
  for (const Request& request : whole.requests) {
    const Reading again = read_in_pieces(encode(request), SIZE_MAX, 10 * max_bytes);
    require(again.requests == std::vector(1, request), "a request survives re-encoding");
  }
}

constexpr auto fragments = std::to_array<std::string_view>({"*",
                                                            "$",
                                                            "\r\n",
                                                            "\r",
                                                            "\n",
                                                            "-1",
                                                            "0",
                                                            "1",
                                                            "299",
                                                            "1048576",
                                                            "9223372036854775807",
                                                            "18446744073709551616",
                                                            "*1\r\n",
                                                            "$0\r\n\r\n",
                                                            "PING\r\n",
                                                            "a \"b\\x4",
                                                            "'",
                                                            "\"",
                                                            " ",
                                                            "POST ",
                                                            "GET / HTTP/1.1\r\n",
                                                            "Host:"});

}  // namespace

std::string random_input(std::mt19937_64& random) {
  std::string input;
  for (std::uint64_t requests = 1 + random() % 4; requests > 0; --requests) {
    Request request(random() % 5);
    for (std::string& word : request) {
      word.assign(random() % 8 == 0 ? random() % 320 : random() % 9, static_cast<char>(random()));
    }
    if (random() % 3 != 0) {
      input += encode(request);
    } else {
      for (const std::string& word : request) input += word + ' ';
      input += "\r\n";
    }
  }
  for (std::uint64_t mishaps = random() % 4; mishaps > 0; --mishaps) {
    const std::size_t at = random() % (input.size() + 1);
    input.replace(at, random() % 3, fragments[random() % fragments.size()]);
  }
  return input;
}

}  // namespace shmq::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  shmq::fuzz::check({reinterpret_cast<const char*>(data), size});
  return 0;
}
