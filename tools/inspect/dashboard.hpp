// What `shmq top` shows and how keys change it, apart from any terminal.
#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <shmq/observer.hpp>

#include "inspect/text.hpp"

namespace shmq::inspect {

enum class Tone : std::uint8_t { plain, title, heading, warning, alarm, quiet };

struct ScreenLine {
  std::string text;
  Tone tone = Tone::plain;
  bool is_selected = false;
};

enum class Command : std::uint8_t {
  up,
  down,
  page_up,
  page_down,
  first,
  last,
  open,
  back,
  next_sort,
  previous_sort,
  reverse
};

class Dashboard {
 public:
  explicit Dashboard(Observer observer) : observer_(std::move(observer)) {}

  /// Looks at the store again. A failure is shown, and not thrown.
  void sample();
  void obey(Command command);
  /// Only keys whose names hold this are listed.
  void set_filter(std::string filter) { filter_ = std::move(filter); }
  [[nodiscard]] const std::string& filter() const noexcept { return filter_; }

  /// At most `height` lines, none wider than `width`.
  [[nodiscard]] std::vector<ScreenLine> draw(std::size_t width, std::size_t height);

 private:
  /// Follows a counter.
  struct Trend {
    std::optional<std::uint64_t> total;
    std::vector<double> rates;  // The newest last.

    void add(std::uint64_t now, double seconds);
    [[nodiscard]] double rate() const noexcept { return rates.empty() ? 0 : rates.back(); }
  };
  struct History {
    Trend added;
    Trend popped;
    Trend refused;
    std::map<std::string, Trend> read;  // By group.
  };
  struct Row {
    std::string name;
    std::vector<std::string> cells;  // After the name.
    std::vector<double> ranks;       // For as many of the cells as can be sorted by.
    Tone tone = Tone::plain;
  };
  /// The keys, a key's groups, or a group's consumers.
  struct Level {
    std::string subject{};
    std::size_t sort = 0;  // 0 for the name, and then an index into the cells, plus one.
    bool is_reversed = false;
    std::optional<std::string> selected{};  // Until the user moves, the first row is.
    std::size_t top = 0;
  };
  struct Page {
    std::vector<ScreenLine> preface;
    std::vector<std::string> headings;
    std::vector<Row> rows;
  };

  void sample_opened();
  void remember(double seconds);
  [[nodiscard]] Page keys_page() const;
  [[nodiscard]] Page groups_page(std::size_t width) const;
  [[nodiscard]] Page consumers_page(std::size_t width) const;
  [[nodiscard]] Page page(std::size_t width) const;
  [[nodiscard]] const KeyView* opened_key() const;
  [[nodiscard]] std::size_t selection(const Page& page) const;

  Observer observer_;
  std::optional<std::chrono::steady_clock::time_point> sampled_;
  StoreView store_;
  std::vector<KeyView> keys_;
  std::map<std::string, History> histories_;
  std::string failure_;
  std::string filter_;
  std::vector<Level> levels_{{.sort = 4}};
  std::size_t page_rows_ = 1;
};

}  // namespace shmq::inspect
