#include <shmq/observer.hpp>

#include "format/companions.hpp"
#include "observe/check.hpp"
#include "observe/follower.hpp"
#include "observe/key_view.hpp"
#include "observe/strings.hpp"
#include "os/directory.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

// Adds the logs' views to `views`, and sorts them all by name.
std::vector<KeyView> with_logs(observe::ObservedStore& observed, Detail detail,
                               std::vector<KeyView> views) {
  std::ranges::move(observe::describe_logs(observed, detail), std::back_inserter(views));
  // Views are large, so each is moved once.
  std::vector<KeyView*> order;
  order.reserve(views.size());
  for (KeyView& view : views) order.push_back(&view);
  std::ranges::sort(order, {}, &KeyView::name);
  std::vector<KeyView> sorted;
  sorted.reserve(views.size());
  for (KeyView* view : order) sorted.push_back(std::move(*view));
  return sorted;
}

// The one group of a companion. Empty if there is no such stream.
GroupView companion_group(observe::ObservedStore& observed, const std::string& name) {
  const auto file = format::log_file_name(FileKind::stream, name);
  const std::optional<KeyView> companion = observe::describe_log(observed, file, Detail::groups);
  return companion && !companion->groups.empty() ? companion->groups.front() : GroupView();
}

void add_companions(observe::ObservedStore& observed, KeyView& stream) {
  const auto companions = format::Companions::named_in(stream.companion_prefix + ':');
  if (!companions) return;
  for (std::size_t tier = 0; tier < format::schedule_tiers.size(); ++tier) {
    const GroupView waiting = companion_group(observed, companions->schedule_name(tier));
    stream.scheduled += waiting.pending + waiting.lag;
    if (waiting.next_retry)
      stream.next_scheduled =
          std::min(stream.next_scheduled.value_or(Time::max()), *waiting.next_retry);
  }
  for (GroupView& group : stream.groups) {
    const GroupView retries = companion_group(observed, companions->retry_name(group.name));
    group.retried_letters = retries.pending + retries.lag;
  }
}

}  // namespace

Tail::Page Tail::read(const ReadOptions& options) { return state_->read(options); }

bool Tail::has_ended() const noexcept { return state_->has_ended(); }

Observer Observer::open(std::string_view name) {
  return Observer(std::make_shared<observe::ObservedStore>(os::store_path(name)));
}

std::vector<std::filesystem::path> Observer::find_stores(const std::filesystem::path& directory) {
  std::vector<std::filesystem::path> stores;
  for (const std::string& name : os::Folder(directory / "").names()) {
    try {
      stores.push_back(observe::ObservedStore(directory / name).folder().path());
    } catch (const Error&) {  // Not a store, or not for us to see.
    }
  }
  std::ranges::sort(stores);
  return stores;
}

const std::filesystem::path& Observer::path() const noexcept { return observed_->folder().path(); }

StoreView Observer::store() const {
  observed_->refresh();
  return observed_->describe();
}

std::vector<KeyView> Observer::logs(Detail detail) const {
  observed_->refresh();
  return with_logs(*observed_, detail, {});
}

std::vector<KeyView> Observer::keys(Detail detail) const {
  observed_->refresh();
  return with_logs(*observed_, detail, observe::describe_strings(*observed_));
}

std::optional<KeyView> Observer::key(std::string_view name, Detail detail) const {
  observed_->refresh();
  const auto file = format::log_file_name(FileKind::stream, name);
  if (auto view = observe::describe_log(*observed_, file, detail)) {
    if (view->type == KeyType::stream && detail != Detail::sizes) add_companions(*observed_, *view);
    return view;
  }
  for (KeyView& string : observe::describe_strings(*observed_)) {
    // If the strings file cannot be read, the key may be in it.
    if (string.name == name || string.condition != KeyView::Condition::sound)
      return std::move(string);
  }
  return std::nullopt;
}

std::optional<Tail> Observer::tail(std::string_view name, const TailOptions& options) const {
  const auto view = key(name, Detail::sizes);
  if (!view) return std::nullopt;
  if (view->condition == KeyView::Condition::awaits_recovery) {
    throw Error(
        std::make_error_code(std::errc::resource_unavailable_try_again),
        os::quote(name) + " awaits recovery after a reboot; open it with write access first");
  }
  if (view->condition == KeyView::Condition::unreadable) {
    os::fail(Errc::corrupt, "cannot read " + os::quote(view->file) + ": " + view->fault);
  }
  if (view->type != KeyType::stream) {
    os::fail(Errc::wrong_type, "the key " + os::quote(name) + " is a " +
                                   (view->type == KeyType::list ? "list" : "string") +
                                   ", not a stream");
  }
  auto file = observed_->folder().open(view->file);
  if (!file) return std::nullopt;
  file->keep();
  return Tail(std::make_shared<observe::Follower>(std::move(*file), options));
}

std::vector<Finding> Observer::check() const { return observe::check_store_files(*observed_); }

}  // namespace shmq
