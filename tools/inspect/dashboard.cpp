#include "inspect/dashboard.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "inspect/wording.hpp"

namespace shmq::inspect {
namespace {

constexpr std::size_t trend_length = 10;

std::string sparkline(const std::vector<double>& values) {
  constexpr std::array blocks{"\u2581", "\u2582", "\u2583", "\u2584", "\u2585", "\u2586", "\u2587"};
  constexpr std::string_view marks = "_.-=+*#";
  const double highest = values.empty() ? 0 : std::ranges::max(values);
  std::string line(trend_length - values.size(), ' ');
  for (const double value : values) {
    const auto level =
        static_cast<std::size_t>(value == 0 ? 0 : std::ceil(value / highest * (marks.size() - 1)));
    line += is_unicode_locale() ? std::string_view(blocks.at(level)) : marks.substr(level, 1);
  }
  return line;
}

std::string_view arrow(bool descends) {
  if (is_unicode_locale()) return descends ? "\u25be" : "\u25b4";
  return descends ? "v" : "^";
}

// Of a fixed width, so that the columns stand still.
std::string figure(double value) {
  constexpr std::size_t width = 5;
  const std::string text = short_count(value);
  return std::string(width - std::min(width, text.size()), ' ') + text;
}

bool has_same_groups(const KeyView& one, const KeyView& other) {
  return std::ranges::equal(one.groups, other.groups, {}, &GroupView::name, &GroupView::name);
}

void tell_losses(const GroupView& group, std::size_t width, std::vector<ScreenLine>& preface) {
  const std::string losses = explain_losses(group);
  if (losses.empty()) return;
  for (std::string& line :
       wrapped("Group " + in_quotes(group.name) + " has " + losses + '.', width))
    preface.push_back({std::move(line), Tone::warning});
}

double real(std::uint64_t count) { return static_cast<double>(count); }
double real(std::chrono::milliseconds age) { return static_cast<double>(age.count()); }

}  // namespace

void Dashboard::Trend::add(std::uint64_t now, double seconds) {
  const std::optional<std::uint64_t> before = std::exchange(total, now);
  if (!before) return;
  if (rates.size() == trend_length) rates.erase(rates.begin());
  rates.push_back(real(now - std::min(now, *before)) / seconds);
}

void Dashboard::remember(double seconds) {
  std::map<std::string, History> old = std::exchange(histories_, {});
  for (const KeyView& key : keys_) {
    History& history = histories_[key.name] = std::move(old[key.name]);
    if (key.condition != KeyView::Condition::sound) continue;
    history.added.add(key.added, seconds);
    history.popped.add(key.popped, seconds);
    history.refused.add(key.refused, seconds);
    std::map<std::string, Trend> read = std::exchange(history.read, {});
    for (const GroupView& group : key.groups)
      (history.read[group.name] = std::move(read[group.name])).add(group.position, seconds);
  }
}

// Only the key that is open needs its segments.
void Dashboard::sample_opened() {
  const auto opened = levels_.size() > 1
                          ? std::ranges::find(keys_, levels_[1].subject, &KeyView::name)
                          : keys_.end();
  if (opened == keys_.end()) return;
  // The picture's scale comes from the figures, so both must be of one moment.
  if (auto key = observer_.key(opened->name); key && has_same_groups(*key, *opened))
    *opened = std::move(*key);
}

void Dashboard::sample() {
  const auto now = std::chrono::steady_clock::now();
  try {
    if (!failure_.empty()) observer_ = Observer::open(observer_.path().native());
    keys_ = observer_.logs(Detail::groups);
    store_ = observer_.store();
    failure_.clear();
    sample_opened();
  } catch (const Error& error) {
    failure_ = printable(error.what());
    keys_.clear();
    store_ = {};
  }
  remember(std::chrono::duration<double>(now - std::exchange(sampled_, now).value_or(now)).count());
}

// A stream's lag and pending count are those of its worst group, and its OUT/s the slowest's.
Dashboard::Page Dashboard::keys_page() const {
  Page page{
      {}, {"KEY", ">LENGTH", ">IN/s", ">OUT/s", ">LAG", ">PEND", ">FILL", "STATE", "IN TREND"}, {}};
  for (const KeyView& key : keys_) {
    if (key.name.find(filter_) == std::string::npos) continue;
    const History& history = histories_.at(key.name);
    double out = key.groups.empty() ? history.popped.rate() : HUGE_VAL;
    std::uint64_t lag = key.type == KeyType::list ? key.length : 0;
    std::uint64_t pending = 0;
    std::uint64_t dead = 0;
    for (const GroupView& group : key.groups) {
      out = std::min(out, history.read.at(group.name).rate());
      lag = std::max(lag, group.lag);
      pending = std::max(pending, group.pending);
      dead += count_dead_holders(group);
    }
    const unsigned fill = fill_percent(key);
    std::string_view state = state_of(key);
    const bool is_flowing = state == "ok" || state == "overrun";
    const bool is_refusing = history.refused.rate() != 0;
    if (is_flowing && is_refusing) state = "refusing";
    if (state == "ok" && dead != 0) state = "dead";
    const bool is_worrying = state != "ok" || fill >= 80;
    const Tone tone = !is_flowing || is_refusing ? Tone::alarm
                      : is_worrying              ? Tone::warning
                                                 : Tone::plain;
    page.rows.push_back(
        {key.name,
         {figure(real(key.length)), figure(history.added.rate()), figure(out), figure(real(lag)),
          figure(real(pending)), std::to_string(fill) + '%',
          fitted(state, std::max<std::size_t>(7, state.size())), sparkline(history.added.rates)},
         {real(key.length), history.added.rate(), out, real(lag), real(pending),
          static_cast<double>(fill), static_cast<double>(tone)},
         tone});
  }
  return page;
}

const KeyView* Dashboard::opened_key() const {
  const auto found = std::ranges::find(keys_, levels_.at(1).subject, &KeyView::name);
  return found == keys_.end() ? nullptr : &*found;
}

Dashboard::Page Dashboard::groups_page(std::size_t width) const {
  Page page{
      {},
      {"GROUP", ">OUT/s", ">LAG", ">PEND", ">OLDEST", ">CONSUMERS", ">DEAD", ">RETRY", "OUT TREND"},
      {}};
  const KeyView* const key = opened_key();
  const auto say = [&](const std::string& text, Tone tone) {
    for (std::string& line : wrapped(text, width)) page.preface.push_back({std::move(line), tone});
  };
  if (key == nullptr || key->condition != KeyView::Condition::sound) {
    say(key == nullptr ? "The key has gone." : explain_condition(*key), Tone::alarm);
    return page;
  }
  const History& history = histories_.at(key->name);
  say(std::string(word_for(key->type)) + ' ' + shown(key->name) + ": length " +
          std::to_string(key->length) + ", " + short_count(history.added.rate()) + "/s in, " +
          std::to_string(fill_percent(*key)) + "% of " +
          size_text(key->capacity + key->stranded_allowance) + " held" +
          (key->refused == 0 ? "" : ", " + counted(key->refused, "add", "adds") + " refused"),
      Tone::plain);
  page.preface.push_back({ring_picture(*key, width)});
  page.preface.push_back({ring_legend(*key), Tone::quiet});
  say(explain_room(*key), key->is_full ? Tone::alarm : Tone::plain);
  const auto worst = std::ranges::max_element(key->groups, {}, [](const GroupView& group) {
    return group.missed + group.overrun + group.dropped + group.dead_lettered;
  });
  if (worst != key->groups.end()) tell_losses(*worst, width, page.preface);
  for (const GroupView& group : key->groups) {
    const Trend& read = history.read.at(group.name);
    const auto age = group.oldest_pending ? age_of(group.oldest_pending->delivered)
                                          : std::chrono::milliseconds();
    const auto dead = static_cast<double>(
        std::ranges::count(group.consumers, ConsumerView::State::dead, &ConsumerView::state));
    page.rows.push_back(
        {group.name,
         {figure(read.rate()), figure(real(group.lag)), figure(real(group.pending)),
          group.oldest_pending ? age_text(age) : "-", figure(real(group.consumers.size())),
          figure(dead), figure(real(group.retrying)), sparkline(read.rates)},
         {read.rate(), real(group.lag), real(group.pending), real(age),
          real(group.consumers.size()), dead, real(group.retrying)},
         count_dead_holders(group) != 0 || group.overrun != 0 ? Tone::warning : Tone::plain});
  }
  return page;
}

Dashboard::Page Dashboard::consumers_page(std::size_t width) const {
  Page page{{{"group " + shown(levels_[2].subject) + " of " + shown(levels_[1].subject)}},
            {"CONSUMER", ">PROCESS", "STATE", ">PEND", ">IDLE"},
            {}};
  const KeyView* const key = opened_key();
  if (key == nullptr) return page;
  const auto group = std::ranges::find(key->groups, levels_[2].subject, &GroupView::name);
  if (group == key->groups.end()) return page;
  tell_losses(*group, width, page.preface);
  for (const ConsumerView& consumer : group->consumers) {
    page.rows.push_back(
        {consumer.name,
         {consumer.process == 0 ? "-" : std::to_string(consumer.process),
          fitted(word_for(consumer.state), 6), figure(real(consumer.pending)),
          age_text(age_of(consumer.seen))},
         {static_cast<double>(consumer.process), static_cast<double>(consumer.state),
          real(consumer.pending), -real(consumer.seen.time_since_epoch())},
         consumer.state == ConsumerView::State::dead && consumer.pending != 0 ? Tone::warning
                                                                              : Tone::plain});
  }
  return page;
}

// The rows come ordered by name, which settles ties.
Dashboard::Page Dashboard::page(std::size_t width) const {
  Page page = levels_.size() == 1   ? keys_page()
              : levels_.size() == 2 ? groups_page(width)
                                    : consumers_page(width);
  const Level& level = levels_.back();
  if (level.sort != 0) {
    std::ranges::stable_sort(page.rows, std::greater(),
                             [&](const Row& row) { return row.ranks.at(level.sort - 1); });
  }
  if (level.is_reversed) std::ranges::reverse(page.rows);
  return page;
}

std::size_t Dashboard::selection(const Page& page) const {
  const auto found = std::ranges::find(page.rows, levels_.back().selected, &Row::name);
  return found == page.rows.end() ? 0 : static_cast<std::size_t>(found - page.rows.begin());
}

void Dashboard::obey(Command command) {
  if (command == Command::back) {
    if (levels_.size() == 1) filter_.clear();
    if (levels_.size() > 1) levels_.pop_back();
    return;
  }
  const Page now = page(80);
  if (now.rows.empty()) return;
  Level& level = levels_.back();
  const std::size_t at = selection(now);
  const std::size_t sorts = now.rows[0].ranks.size() + 1;
  const auto go = [&](std::size_t row) {
    level.selected = now.rows[std::min(row, now.rows.size() - 1)].name;
  };
  if (command == Command::up || command == Command::page_up)
    return go(at - std::min(at, command == Command::up ? 1 : page_rows_));
  if (command == Command::down || command == Command::page_down)
    return go(at + (command == Command::down ? 1 : page_rows_));
  if (command == Command::last) return go(SIZE_MAX);
  if (command == Command::open) {
    if (levels_.size() == 3) return;
    go(at);
    levels_.push_back({.subject = now.rows[at].name, .sort = levels_.size() == 1 ? 2U : 3U});
    if (levels_.size() == 2) sample_opened();
    return;
  }
  level.selected.reset();
  if (command == Command::reverse) level.is_reversed = !level.is_reversed;
  if (command == Command::next_sort) level.sort = (level.sort + 1) % sorts;
  if (command == Command::previous_sort) level.sort = (level.sort + sorts - 1) % sorts;
}

std::vector<ScreenLine> Dashboard::draw(std::size_t width, std::size_t height) {
  Page now = page(width);
  double in = 0;
  for (const auto& entry : histories_) in += entry.second.added.rate();
  const std::string totals = "  " + counted(keys_.size(), "key", "keys") + "  " + short_count(in) +
                             "/s in  " + size_text(store_.memory_bytes) + "  " +
                             counted(store_.peers.size(), "peer", "peers");
  std::vector<ScreenLine> lines{{fitted("shmq top  " + shown(observer_.path().native()),
                                        width - std::min(width / 2 + width / 4, totals.size())) +
                                     totals,
                                 Tone::title}};
  if (!failure_.empty()) lines.push_back({failure_, Tone::alarm});
  lines.insert(lines.end(), now.preface.begin(), now.preface.end());

  Level& level = levels_.back();
  const std::size_t at = selection(now);
  page_rows_ = std::max(height, lines.size() + 3) - lines.size() - 2;
  level.top = std::clamp(level.top, at - std::min(at, page_rows_ - 1), at);
  level.top = std::min(level.top, now.rows.size() - std::min(now.rows.size(), page_rows_));
  now.headings[level.sort] += arrow((level.sort == 0) == level.is_reversed);
  Table table(now.headings);
  const std::size_t count = std::min(page_rows_, now.rows.size() - level.top);
  for (Row& row : std::span(now.rows).subspan(level.top, count)) {
    row.cells.insert(row.cells.begin(), shown(row.name));
    table.add(std::move(row.cells));
  }
  const std::vector<std::string> texts = table.lines(width);
  lines.push_back({texts[0], Tone::heading});
  for (std::size_t row = 0; row < count; ++row)
    lines.push_back({texts[row + 1], now.rows[level.top + row].tone, level.top + row == at});

  lines.resize(std::max<std::size_t>(height, 1) - 1);
  const std::string place = ' ' + std::to_string(std::min(at + 1, now.rows.size())) + '/' +
                            std::to_string(now.rows.size());
  const std::string hints = levels_.size() > 1
                                ? "q quit  Enter open  Esc back  < > sort  r reverse"
                                : "q quit  Enter open  < > sort  r reverse  / filter" +
                                      (filter_.empty() ? "" : ": " + shown(filter_));
  lines.push_back({fitted(hints, width - std::min(width, place.size())) + place, Tone::quiet});
  for (ScreenLine& line : lines) line.text = fitted(line.text, width);
  return lines;
}

}  // namespace shmq::inspect
