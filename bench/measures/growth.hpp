// Costs that must not grow: each is measured at one size and at ten times that size, and the target
// is a ratio of at most two.
//
// To add one, define a Growth at namespace scope in a file `growth_*.cpp` of this folder. The
// build, the plan and the table of targets all pick it up from there.
#pragma once

#include <cstddef>
#include <list>
#include <string_view>

#include "core/trial.hpp"

namespace bench {

/// The names of these measures start with this, and their two entrants are "small" and "large".
inline constexpr std::string_view growth_prefix = "growth_";

struct Growth : Immovable {
  /// Builds its data for a size. The trial gives nanoseconds for each call, or for each item that
  /// the call returns; timed() makes such a trial.
  using SetUp = Trial (*)(std::size_t size);

  /// `what` names the call, `of` is the plural noun that the size counts, and `most` is the larger
  /// size of a full run.
  Growth(const char* id, const char* what, const char* of, std::size_t most, SetUp make) noexcept
      : name(id), title(what), noun(of), large_size(most), set_up(make) {
    all().push_back(this);
  }

  static std::list<const Growth*>& all() noexcept {
    static std::list<const Growth*> registered;
    return registered;
  }

  const char* name;
  const char* title;
  const char* noun;
  std::size_t large_size;
  SetUp set_up;
};

}  // namespace bench
