// Random commands, valid and malformed, from the tables in grammar.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace shmq::test::differential {

using Line = std::vector<std::string>;

struct Generated {
  std::string_view name;  ///< Of the form that it came from.
  Line words;
};

/// The options that the forms of this name can spell: their symbols and their words in capitals.
std::set<std::string> options_of(std::string_view name);

/// Makes one sequence, for a store that starts empty.
class Generator {
 public:
  explicit Generator(std::uint64_t seed) : random_(seed), with_lists_(seed % 3 == 0) {}

  /// Never one on which shmq means to differ from Redis, or whose reply depends on timing.
  /// `with_keys` mixes in the commands of key_grammar.hpp, and for some seeds list_grammar.hpp.
  Generated next(bool with_keys);
  /// Makes later commands likely to name this ID.
  void note_id(std::string id) { seen_.push_back(std::move(id)); }

 private:
  std::size_t below(std::size_t bound) { return random_() % bound; }
  void expand(std::string_view pattern, Line& words);
  void expand_word(std::string_view word, Line& words);
  void damage(Line& words);

  std::mt19937_64 random_;
  bool with_lists_;
  std::size_t made_ = 0;
  std::vector<std::string> seen_{"1-0"};
};

}  // namespace shmq::test::differential
